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
        var flow = new Flow(this, "run", snapshot, mode, approvalResolver, cancellationToken);
        return new(await flow.RunAsync(input, execute).ConfigureAwait(false), flow[Input], flow[Output]);
    }

    /// <summary>Runs a tool between <c>pre_tool_call</c> and <c>post_tool_call</c>.</summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the call.</exception>
    public ValueTask<ToolRunResult<TOutput>> RunToolAsync<TArgs, TOutput>(
        string toolName, TArgs args, Func<TArgs, CancellationToken, ValueTask<TOutput>> execute, string? toolCallId = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        GuardToolAsync(toolName, args, execute, toolCallId, snapshot, mode, approvalResolver, mcp: false, cancellationToken);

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
        var flow = new Flow(this, "model", snapshot, mode, approvalResolver, cancellationToken);
        return new(await flow.RunAsync(modelRequest, execute).ConfigureAwait(false), flow[PreModelCall], flow[PostModelCall]);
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
        ArgumentNullException.ThrowIfNull(execute);
        var flow = new Flow(this, "turn", snapshot, mode, approvalResolver, cancellationToken);
        await flow.PassAsync<object?>(input).ConfigureAwait(false);
        var response = await flow.FinishAsync(execute, () => flow.CarriedInto(modelRequest, input), outputSelector).ConfigureAwait(false);
        return new(response, flow[Input], flow[PreModelCall], flow[PostModelCall], flow[Output]);
    }

    /// <summary>Judges and enforces <c>agent_startup</c>.</summary>
    /// <exception cref="AgentControlInterruptionException">The point blocked or suspended the start.</exception>
    public ValueTask<InterventionPointResult> AgentStartupAsync<TAgent>(
        TAgent agent, Snapshot? metadata = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        PassAloneAsync(new(this, AgentStartup.ToWireName(), snapshot, mode, approvalResolver, cancellationToken) { Metadata = metadata }, AgentStartup, agent);

    /// <summary>Judges and enforces <c>agent_shutdown</c>.</summary>
    /// <exception cref="AgentControlInterruptionException">The point blocked or suspended the end.</exception>
    public ValueTask<InterventionPointResult> AgentShutdownAsync<TSummary>(
        TSummary summary,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        PassAloneAsync(new(this, AgentShutdown.ToWireName(), snapshot, mode, approvalResolver, cancellationToken), AgentShutdown, (object?)summary ?? new { });

    /// <summary>Runs a session between <c>agent_startup</c> and <c>agent_shutdown</c>. If the body throws, the second is left out.</summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the session.</exception>
    public async ValueTask<TOutput> RunSessionAsync<TAgent, TOutput>(
        TAgent agent, Func<GuardedSession, CancellationToken, ValueTask<TOutput>> body, Snapshot? metadata = null,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(body);
        var flow = new Flow(this, "lifecycle", snapshot, mode, approvalResolver, cancellationToken) { Metadata = metadata };
        await flow.PassAsync<object?>(agent).ConfigureAwait(false);
        var session = new GuardedSession { Agent = flow.Current<object?>() };
        TOutput output = default!;
        var summary = await flow.FinishAsync<object?, object>(async (_, token) =>
        {
            output = await body(session, token).ConfigureAwait(false);
            return session.Summary ?? new { };
        }).ConfigureAwait(false);
        // This blocks if the answers ended the flow without its body.
        _ = flow[AgentShutdown];
        session.Summary = flow.Edited ? summary : session.Summary;
        return output;
    }

    /// <summary>Checks an approval against a stored record and returns the action, running nothing. Using a record only once is the host's job.</summary>
    /// <exception cref="AgentControlBlockedException">It was not approved, or the action or the policy has changed.</exception>
    public async ValueTask<ResumedAction> ResumeAsync(string record, ApprovalResolution resolution, CancellationToken cancellationToken = default)
    {
        var flow = new Flow(this, kind: null, snapshot: null, EnforcementMode.Enforce, resolver: null, cancellationToken);
        await flow.ResumeAsync(record, resolution, alone: true).ConfigureAwait(false);
        return new(flow.Last.Point, flow.Last.Snapshot, flow.Last.Value);
    }

    /// <summary>
    /// Continues a suspended flow, and judges every remaining point. Before the action, it runs <paramref name="execute"/> with
    /// the approved value. After the action, it goes on from the approved result and runs nothing. For a turn, pass its
    /// <paramref name="outputSelector"/> again; if it was suspended at <c>input</c>, the input is taken for the request.
    /// </summary>
    /// <exception cref="AgentControlInterruptionException">It was not approved, something has changed, or a later point stopped it.</exception>
    public ValueTask<TOutput> ResumeAsync<TInput, TOutput>(
        string record, ApprovalResolution resolution, Func<TInput, CancellationToken, ValueTask<TOutput>> execute,
        Func<TOutput, object?>? outputSelector = null, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default) =>
        ResumeAsync<TInput, TInput, TOutput>(record, resolution, input => input, execute, outputSelector, approvalResolver, cancellationToken);

    /// <summary>Continues a suspended turn. If it was suspended at <c>input</c>, <paramref name="buildRequest"/> makes the request from the approved input.</summary>
    /// <exception cref="AgentControlInterruptionException">It was not approved, something has changed, or a later point stopped it.</exception>
    public async ValueTask<TResponse> ResumeAsync<TInput, TRequest, TResponse>(
        string record, ApprovalResolution resolution, Func<TInput, TRequest> buildRequest, Func<TRequest, CancellationToken, ValueTask<TResponse>> execute,
        Func<TResponse, object?>? outputSelector = null, ApprovalResolver? approvalResolver = null, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(buildRequest);
        ArgumentNullException.ThrowIfNull(execute);
        var flow = new Flow(this, kind: null, snapshot: null, EnforcementMode.Enforce, approvalResolver, cancellationToken);
        await flow.ResumeAsync(record, resolution, alone: false).ConfigureAwait(false);
        if (outputSelector is not null && flow.Last.Point == Output && flow.Last.Snapshot.Member("model_response") is { } response)
        {
            // The approved output is only a part of what a turn returns.
            return WriteBack.Read<TResponse>(Output, response);
        }
        return await flow.FinishAsync(execute, () => buildRequest(flow.Current<TInput>()), outputSelector).ConfigureAwait(false);
    }

    internal async ValueTask<ToolRunResult<TOutput>> GuardToolAsync<TArgs, TOutput>(
        string toolName, TArgs args, Func<TArgs, CancellationToken, ValueTask<TOutput>> execute, string? toolCallId,
        Snapshot? snapshot, EnforcementMode mode, ApprovalResolver? approvalResolver, bool mcp, CancellationToken cancellationToken)
    {
        var flow = new Flow(this, "tool", snapshot, mode, approvalResolver, cancellationToken) { Tool = Snapshots.Tool(toolName, toolCallId), Mcp = mcp };
        return new(await flow.RunAsync(args, execute).ConfigureAwait(false), flow[PreToolCall], flow[PostToolCall]);
    }

    private static async ValueTask<InterventionPointResult> PassAloneAsync(Flow flow, InterventionPoint point, object? subject)
    {
        await flow.PassAsync(subject).ConfigureAwait(false);
        return flow[point];
    }
}
