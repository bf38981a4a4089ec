namespace AgentControlSpecification;

/// <summary>A model client of any request and response type.</summary>
public interface IAgentControlChatClient<TRequest, TResponse>
{
    /// <summary>Returns the model's response.</summary>
    ValueTask<TResponse> GetResponseAsync(TRequest request, Snapshot? snapshot = null, CancellationToken cancellationToken = default);
}

/// <summary>Guards a model client at the two model points.</summary>
public sealed class AgentControlDelegatingChatClient<TRequest, TResponse>(
    IAgentControlChatClient<TRequest, TResponse> inner, AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null)
    : IAgentControlChatClient<TRequest, TResponse>
{
    /// <inheritdoc/>
    public async ValueTask<TResponse> GetResponseAsync(TRequest request, Snapshot? snapshot = null, CancellationToken cancellationToken = default) =>
        (await control.RunModelAsync(
            request, (judged, token) => inner.GetResponseAsync(judged, snapshot, token), snapshot, mode, approvalResolver, cancellationToken).ConfigureAwait(false)).Value;
}

/// <summary>Adds a guard to a model client.</summary>
public static class AgentControlChatClientExtensions
{
    /// <summary>Returns the client, guarded at the two model points.</summary>
    public static IAgentControlChatClient<TRequest, TResponse> UseAgentControl<TRequest, TResponse>(
        this IAgentControlChatClient<TRequest, TResponse> inner, AgentControl control, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null) =>
        new AgentControlDelegatingChatClient<TRequest, TResponse>(inner, control, mode, approvalResolver);
}

/// <summary>A step that stands before a tool.</summary>
public interface IAgentControlToolInvocationFilter<TArgs, TOutput>
{
    /// <summary>Calls <paramref name="next"/> between the two tool points.</summary>
    ValueTask<ToolRunResult<TOutput>> InvokeAsync(
        string toolName, TArgs args, Func<TArgs, CancellationToken, ValueTask<TOutput>> next, string? toolCallId = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default);
}

/// <summary>Guards any tool.</summary>
public sealed class AgentControlToolInvocationFilter<TArgs, TOutput>(AgentControl control) : IAgentControlToolInvocationFilter<TArgs, TOutput>
{
    /// <inheritdoc/>
    public ValueTask<ToolRunResult<TOutput>> InvokeAsync(
        string toolName, TArgs args, Func<TArgs, CancellationToken, ValueTask<TOutput>> next, string? toolCallId = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        control.RunToolAsync(toolName, args, next, toolCallId, snapshot, mode, approvalResolver, cancellationToken);
}

/// <summary>A provider of MCP tools.</summary>
public interface IAgentControlMcpToolProvider<TArgs, TResult>
{
    /// <summary>Calls a tool between the two tool points.</summary>
    ValueTask<ToolRunResult<TResult>> CallToolAsync(
        string toolName, TArgs arguments, string? toolCallId = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default);
}

/// <summary>Guards a function that calls tools by name.</summary>
public sealed class AgentControlMcpToolProvider<TArgs, TResult>(AgentControl control, Func<string, TArgs, CancellationToken, ValueTask<TResult>> execute)
    : IAgentControlMcpToolProvider<TArgs, TResult>
{
    /// <summary>Guards a function that needs no tool name.</summary>
    public AgentControlMcpToolProvider(AgentControl control, Func<TArgs, CancellationToken, ValueTask<TResult>> execute)
        : this(control, (_, arguments, token) => execute(arguments, token))
    {
    }

    /// <inheritdoc/>
    public ValueTask<ToolRunResult<TResult>> CallToolAsync(
        string toolName, TArgs arguments, string? toolCallId = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        control.GuardToolAsync(toolName, arguments, (judged, token) => execute(toolName, judged, token), toolCallId, snapshot, mode, approvalResolver, mcp: true, cancellationToken);
}

/// <summary>A step that stands before an agent.</summary>
public interface IAgentControlAgentMiddleware<TInput, TOutput>
{
    /// <summary>Calls <paramref name="next"/> between <c>input</c> and <c>output</c>.</summary>
    ValueTask<RunResult<TOutput>> InvokeAsync(
        TInput input, Func<TInput, CancellationToken, ValueTask<TOutput>> next,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default);
}

/// <summary>Guards any agent run.</summary>
public sealed class AgentControlAgentMiddleware<TInput, TOutput>(AgentControl control) : IAgentControlAgentMiddleware<TInput, TOutput>
{
    /// <inheritdoc/>
    public ValueTask<RunResult<TOutput>> InvokeAsync(
        TInput input, Func<TInput, CancellationToken, ValueTask<TOutput>> next,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        control.RunAsync(input, next, snapshot, mode, approvalResolver, cancellationToken);
}

/// <summary>A framework's hooks around a model call, for the host to implement.</summary>
public interface IModelCallMiddleware
{
    /// <summary>Judges a snapshot before the call.</summary>
    ValueTask<InterventionPointResult> PreModelCallAsync(JsonElement snapshot, CancellationToken cancellationToken = default);

    /// <summary>Judges a snapshot after the call.</summary>
    ValueTask<InterventionPointResult> PostModelCallAsync(JsonElement snapshot, CancellationToken cancellationToken = default);
}

/// <summary>Guards every route of a framework's agent, for the host to implement.</summary>
public interface IFullCoverageAgentAdapter<TAgent>
{
    /// <summary>Returns the guarded agent.</summary>
    TAgent Guard(TAgent agent, AgentControl control);
}

/// <summary>Stands in for a framework that has no adapter, so that its agent cannot run unguarded.</summary>
public sealed class UnsupportedFrameworkAdapter<TAgent>(string frameworkName) : IFullCoverageAgentAdapter<TAgent>
{
    /// <summary>The framework that has no adapter.</summary>
    public string FrameworkName { get; } = frameworkName;

    /// <summary>Always throws.</summary>
    /// <exception cref="AgentControlBlockedException">With the reason <c>runtime_error:adapter_unsupported</c>.</exception>
    public TAgent Guard(TAgent agent, AgentControl control) => throw AgentControlBlockedException.Refusing(
        InterventionPoint.Input, Reasons.AdapterUnsupported, $"there is no adapter for {FrameworkName}; guard it with RunAsync, RunModelAsync and RunToolAsync");
}
