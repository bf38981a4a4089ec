namespace AgentControlSpecification;

/// <summary>A framework's record of one function call. The host maps its own context to this.</summary>
public interface IAgentControlFunctionInvocationContext<TArgs, TOutput>
{
    /// <summary>The tool's name.</summary>
    string FunctionName { get; }

    /// <summary>The arguments. The guard sets them to what was permitted.</summary>
    TArgs Arguments { get; set; }

    /// <summary>The result. The guard sets it to what was permitted, and clears it if the call is stopped.</summary>
    TOutput? Result { get; set; }

    /// <summary>The call's id, if it has one.</summary>
    string? ToolCallId { get; }

    /// <summary>More members for the snapshot.</summary>
    Snapshot? Snapshot { get; }
}

/// <summary>A framework's record of one agent run. The host maps its own context to this.</summary>
public interface IAgentControlAgentInvocationContext<TInput, TOutput>
{
    /// <summary>The input. The guard sets it to what was permitted.</summary>
    TInput Input { get; set; }

    /// <summary>The output. The guard sets it to what was permitted, and clears it if the run is stopped.</summary>
    TOutput? Output { get; set; }

    /// <summary>More members for the snapshot.</summary>
    Snapshot? Snapshot { get; }
}

/// <summary>Guards function calls, in the shape of a Semantic Kernel filter.</summary>
public sealed class AgentControlSemanticKernelFunctionFilter<TArgs, TOutput>(
    AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null)
{
    /// <summary>Calls <paramref name="next"/> between the two tool points.</summary>
    public ValueTask InvokeAsync(
        IAgentControlFunctionInvocationContext<TArgs, TOutput> context,
        Func<IAgentControlFunctionInvocationContext<TArgs, TOutput>, CancellationToken, ValueTask> next,
        CancellationToken cancellationToken = default) =>
        AgentControlFrameworkAdapters.GuardAsync(control, mode, approvalResolver, context, next, cancellationToken);
}

/// <summary>Guards function calls, in the shape of Agent Framework middleware.</summary>
public sealed class AgentControlAgentFrameworkFunctionMiddleware<TArgs, TOutput>(
    AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null)
{
    /// <summary>Calls <paramref name="next"/> between the two tool points.</summary>
    public ValueTask InvokeAsync(
        IAgentControlFunctionInvocationContext<TArgs, TOutput> context,
        Func<IAgentControlFunctionInvocationContext<TArgs, TOutput>, CancellationToken, ValueTask> next,
        CancellationToken cancellationToken = default) =>
        AgentControlFrameworkAdapters.GuardAsync(control, mode, approvalResolver, context, next, cancellationToken);
}

/// <summary>Guards agent runs, in the shape of AutoGen middleware.</summary>
public sealed class AgentControlAutoGenMiddleware<TInput, TOutput>(
    AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null)
{
    /// <summary>Calls <paramref name="next"/> between <c>input</c> and <c>output</c>.</summary>
    public ValueTask InvokeAsync(
        IAgentControlAgentInvocationContext<TInput, TOutput> context,
        Func<IAgentControlAgentInvocationContext<TInput, TOutput>, CancellationToken, ValueTask> next,
        CancellationToken cancellationToken = default) =>
        AgentControlFrameworkAdapters.GuardAsync(control, mode, approvalResolver, context, next, cancellationToken);
}

/// <summary>Guards agent runs, in the shape of Agent Framework middleware.</summary>
public sealed class AgentControlAgentFrameworkRunMiddleware<TInput, TOutput>(
    AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null)
{
    /// <summary>Calls <paramref name="next"/> between <c>input</c> and <c>output</c>.</summary>
    public ValueTask InvokeAsync(
        IAgentControlAgentInvocationContext<TInput, TOutput> context,
        Func<IAgentControlAgentInvocationContext<TInput, TOutput>, CancellationToken, ValueTask> next,
        CancellationToken cancellationToken = default) =>
        AgentControlFrameworkAdapters.GuardAsync(control, mode, approvalResolver, context, next, cancellationToken);
}

/// <summary>Builds the filters and middleware that work on a context.</summary>
public static class AgentControlFrameworkAdapters
{
    /// <summary>Guards function calls, in the shape of a Semantic Kernel filter.</summary>
    public static AgentControlSemanticKernelFunctionFilter<TArgs, TOutput> SemanticKernelFunctionFilter<TArgs, TOutput>(
        AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null) => new(control, mode, approvalResolver);

    /// <summary>Guards function calls, in the shape of Agent Framework middleware.</summary>
    public static AgentControlAgentFrameworkFunctionMiddleware<TArgs, TOutput> AgentFrameworkFunctionMiddleware<TArgs, TOutput>(
        AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null) => new(control, mode, approvalResolver);

    /// <summary>Guards agent runs, in the shape of AutoGen middleware.</summary>
    public static AgentControlAutoGenMiddleware<TInput, TOutput> AutoGenMiddleware<TInput, TOutput>(
        AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null) => new(control, mode, approvalResolver);

    /// <summary>Guards agent runs, in the shape of Agent Framework middleware.</summary>
    public static AgentControlAgentFrameworkRunMiddleware<TInput, TOutput> AgentFrameworkRunMiddleware<TInput, TOutput>(
        AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null) => new(control, mode, approvalResolver);

    internal static async ValueTask GuardAsync<TArgs, TOutput>(
        AgentControl control, EnforcementMode mode, ApprovalResolver? resolver,
        IAgentControlFunctionInvocationContext<TArgs, TOutput> context,
        Func<IAgentControlFunctionInvocationContext<TArgs, TOutput>, CancellationToken, ValueTask> next,
        CancellationToken cancellationToken)
    {
        ToolRunResult<TOutput?>? run = null;
        try
        {
            run = await control.RunToolAsync(
                context.FunctionName, context.Arguments, Execute, context.ToolCallId, context.Snapshot, mode, resolver, cancellationToken).ConfigureAwait(false);
        }
        finally
        {
            // A framework that catches the exception must not find the unjudged result.
            context.Result = run is null ? default : run.Value;
        }

        async ValueTask<TOutput?> Execute(TArgs arguments, CancellationToken token)
        {
            context.Arguments = arguments;
            await next(context, token).ConfigureAwait(false);
            return context.Result;
        }
    }

    internal static async ValueTask GuardAsync<TInput, TOutput>(
        AgentControl control, EnforcementMode mode, ApprovalResolver? resolver,
        IAgentControlAgentInvocationContext<TInput, TOutput> context,
        Func<IAgentControlAgentInvocationContext<TInput, TOutput>, CancellationToken, ValueTask> next,
        CancellationToken cancellationToken)
    {
        RunResult<TOutput?>? run = null;
        try
        {
            run = await control.RunAsync(context.Input, Execute, context.Snapshot, mode, resolver, cancellationToken).ConfigureAwait(false);
        }
        finally
        {
            context.Output = run is null ? default : run.Value;
        }

        async ValueTask<TOutput?> Execute(TInput input, CancellationToken token)
        {
            context.Input = input;
            await next(context, token).ConfigureAwait(false);
            return context.Output;
        }
    }
}
