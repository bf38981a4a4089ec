using static AgentControlSpecification.InterventionPoint;

namespace AgentControlSpecification;

/// <summary>What a session's body gets from <c>agent_startup</c>, and can tell <c>agent_shutdown</c>.</summary>
public sealed class GuardedSession
{
    /// <summary>The agent to run, after any transform.</summary>
    public object? Agent { get; internal init; }

    /// <summary>The snapshot's <c>summary</c>. Null stands for an empty object. A transform replaces it when the session ends.</summary>
    public object? Summary { get; set; }
}

// In enforce mode each flow throws an AgentControlInterruptionException where a point does not permit.
public sealed partial class AgentControl
{
    /// <summary>Runs an agent between <c>input</c> and <c>output</c>.</summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the run.</exception>
    public async ValueTask<RunResult<TOutput>> RunAsync<TInput, TOutput>(
        TInput input, Func<TInput, CancellationToken, ValueTask<TOutput>> execute,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default)
    {
        var flow = new Flow(this, Snapshots.Copy(snapshot), mode, approvalResolver, cancellationToken);
        await flow.PlanAsync(Input, Output).ConfigureAwait(false);
        var (before, after) = await flow.RunAsync(Input, input, execute, Output).ConfigureAwait(false);
        return new(after.Value, before.Result, after.Result);
    }

    /// <summary>Runs a tool between <c>pre_tool_call</c> and <c>post_tool_call</c>.</summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the call.</exception>
    public async ValueTask<ToolRunResult<TOutput>> RunToolAsync<TArgs, TOutput>(
        string toolName, TArgs args, Func<TArgs, CancellationToken, ValueTask<TOutput>> execute, string? toolCallId = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default)
    {
        var flow = new Flow(this, Snapshots.WithToolCall(snapshot, toolName, null, toolCallId), mode, approvalResolver, cancellationToken);
        await flow.PlanAsync(PreToolCall, PostToolCall).ConfigureAwait(false);
        var (before, after) = await flow.RunAsync(PreToolCall, args, execute, PostToolCall).ConfigureAwait(false);
        return new(after.Value, before.Result, after.Result);
    }

    /// <inheritdoc cref="RunToolAsync"/>
    public ValueTask<ToolRunResult<TOutput>> ProtectToolAsync<TArgs, TOutput>(
        string toolName, TArgs args, Func<TArgs, CancellationToken, ValueTask<TOutput>> execute, string? toolCallId = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        RunToolAsync(toolName, args, execute, toolCallId, snapshot, mode, approvalResolver, cancellationToken);

    /// <summary>Calls a model between <c>pre_model_call</c> and <c>post_model_call</c>. A request with <c>stream: true</c> is blocked.</summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the call.</exception>
    public async ValueTask<ModelRunResult<TResponse>> RunModelAsync<TRequest, TResponse>(
        TRequest modelRequest, Func<TRequest, CancellationToken, ValueTask<TResponse>> execute,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default)
    {
        var flow = new Flow(this, Snapshots.Copy(snapshot), mode, approvalResolver, cancellationToken);
        await flow.PlanAsync(PreModelCall, PostModelCall).ConfigureAwait(false);
        var (before, after) = await flow.RunAsync(PreModelCall, modelRequest, execute, PostModelCall).ConfigureAwait(false);
        return new(after.Value, before.Result, after.Result);
    }

    /// <summary>
    /// Calls a model between <c>input</c> and <c>output</c> as well. The output is what <paramref name="outputSelector"/>
    /// picks, or the response. A transformed input replaces itself in the request, and a transformed output in the
    /// response; if it is not a member there, the turn is blocked.
    /// </summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the turn.</exception>
    public async ValueTask<ModelTurnRunResult<TResponse>> RunModelTurnAsync<TInput, TRequest, TResponse>(
        TInput input, TRequest modelRequest, Func<TRequest, CancellationToken, ValueTask<TResponse>> execute, Func<TResponse, object?>? outputSelector = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default)
    {
        var flow = new Flow(this, Snapshots.Copy(snapshot), mode, approvalResolver, cancellationToken);
        await flow.PlanAsync(Input, PreModelCall, PostModelCall, Output).ConfigureAwait(false);
        var request = await flow.PassPartAsync(Input, modelRequest, input).ConfigureAwait(false);
        var (before, after) = await flow.RunAsync(PreModelCall, request.Value, execute, PostModelCall).ConfigureAwait(false);
        var output = await flow.PassOutputAsync(after.Value, outputSelector).ConfigureAwait(false);
        return new(output.Value, request.Result, before.Result, after.Result, output.Result);
    }

    /// <summary>Judges and enforces <c>agent_startup</c>.</summary>
    /// <exception cref="AgentControlInterruptionException">The point blocked or suspended the start.</exception>
    public ValueTask<InterventionPointResult> AgentStartupAsync<TAgent>(
        TAgent agent, Snapshot? metadata = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        PassAloneAsync(new(this, Snapshots.WithOptional(snapshot, "metadata", metadata), mode, approvalResolver, cancellationToken), AgentStartup, agent);

    /// <summary>Judges and enforces <c>agent_shutdown</c>.</summary>
    /// <exception cref="AgentControlInterruptionException">The point blocked or suspended the end.</exception>
    public ValueTask<InterventionPointResult> AgentShutdownAsync<TSummary>(
        TSummary summary,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        PassAloneAsync(new(this, Snapshots.Copy(snapshot), mode, approvalResolver, cancellationToken), AgentShutdown, (object?)summary ?? new { });

    /// <summary>Runs a session between <c>agent_startup</c> and <c>agent_shutdown</c>. If the body throws, the second is left out.</summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the session.</exception>
    public async ValueTask<TOutput> RunSessionAsync<TAgent, TOutput>(
        TAgent agent, Func<GuardedSession, CancellationToken, ValueTask<TOutput>> body, Snapshot? metadata = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(body);
        var start = new Flow(this, Snapshots.WithOptional(snapshot, "metadata", metadata), mode, approvalResolver, cancellationToken);
        await start.PlanAsync(AgentStartup, AgentShutdown).ConfigureAwait(false);
        var session = new GuardedSession { Agent = (await start.PassAsync<object?>(AgentStartup, agent).ConfigureAwait(false)).Value };
        var output = await body(session, cancellationToken).ConfigureAwait(false);
        var end = new Flow(this, Snapshots.Copy(snapshot), mode, approvalResolver, cancellationToken);
        await end.PlanAsync(AgentShutdown).ConfigureAwait(false);
        var summary = await end.PassAsync(AgentShutdown, session.Summary ?? new { }).ConfigureAwait(false);
        session.Summary = end.Transforms(summary.Result) ? summary.Value : session.Summary;
        return output;
    }

    /// <summary>Checks an approval against a stored record and returns the action, running nothing. Using a record only once is the host's job.</summary>
    /// <exception cref="AgentControlBlockedException">It was not approved, or the action or the policy has changed.</exception>
    public ValueTask<ResumedAction> ResumeAsync(string record, ApprovalResolution resolution, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(record);
        return Approval.ResumeAsync(this, record, resolution, cancellationToken);
    }

    /// <summary>
    /// Continues a suspended run, tool call or model call. Before the action, it runs <paramref name="execute"/> with the
    /// approved value and judges the result. After the action, it returns the approved result and runs nothing. A model
    /// call whose snapshot has <c>input</c> is a turn, so its response is also judged at <c>output</c>, if that is bound:
    /// pass the turn's <paramref name="outputSelector"/> again.
    /// </summary>
    /// <exception cref="AgentControlInterruptionException">It was not approved, something has changed, or a later point stopped it.</exception>
    public async ValueTask<TOutput> ResumeAsync<TInput, TOutput>(
        string record, ApprovalResolution resolution, Func<TInput, CancellationToken, ValueTask<TOutput>> execute,
        Func<TOutput, object?>? outputSelector = null, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(execute);
        var (point, snapshot, subject) = await ResumeAsync(record, resolution, cancellationToken).ConfigureAwait(false);
        var flow = new Flow(this, Snapshots.Members(snapshot), EnforcementMode.Enforce, approvalResolver, cancellationToken);
        InterventionPoint? next = point switch
        {
            Input => Output,
            PreToolCall => PostToolCall,
            PreModelCall => PostModelCall,
            AgentStartup or AgentShutdown => throw new ArgumentException("Resume a session's point with the overload that runs nothing.", nameof(record)),
            _ => null,
        };
        await flow.PlanAsync(point, next ?? point).ConfigureAwait(false);
        TOutput value;
        if (next is { } after)
        {
            var returned = await execute(flow.Admit<TInput>(point, subject), cancellationToken).ConfigureAwait(false);
            value = (await flow.PassAsync(after, returned).ConfigureAwait(false)).Value;
        }
        else
        {
            value = flow.Admit<TOutput>(point, subject);
        }
        var isTurn = point is PreModelCall or PostModelCall && snapshot.TryGetProperty("input", out _) && flow.Description.Points?.ContainsKey("output") == true;
        return isTurn ? (await flow.PassOutputAsync(value, outputSelector).ConfigureAwait(false)).Value : value;
    }

    private static async ValueTask<InterventionPointResult> PassAloneAsync(Flow flow, InterventionPoint point, object? subject)
    {
        await flow.PlanAsync(point).ConfigureAwait(false);
        return (await flow.PassAsync(point, subject).ConfigureAwait(false)).Result;
    }
}
