namespace AgentControlSpecification;

/// <summary>A value that may go ahead, and the verdict that let it.</summary>
internal readonly record struct Passed<T>(T Value, InterventionPointResult Result);

/// <summary>One action's way through its points. Each subject stays in the snapshot, as it was passed, for the later points.</summary>
internal sealed class Flow(
    AgentControl control, Dictionary<string, object?> snapshot, EnforcementMode mode, ApprovalResolver? resolver, CancellationToken cancellationToken)
{
    private static readonly InterventionPointResult Skipped = new(new Verdict(Decision.Allow, ResultLabels: []));

    private string[] skip = [];
    private (InterventionPoint Point, InterventionPointResult Result)? unbound;

    public RuntimeDescription Description { get; private set; } = RuntimeDescription.Unknown;

    public bool Enforces => mode != EnforcementMode.EvaluateOnly;

    /// <summary>Whether the model's answer is collected as a stream.</summary>
    public bool Streams { get; init; }

    /// <summary>Finds the unbound points before anything runs.</summary>
    public async ValueTask PlanAsync(params InterventionPoint[] points)
    {
        try
        {
            Description = await control.DescribeAsync(points[0], cancellationToken).ConfigureAwait(false);
            var skips = control.Options.UnboundPoints == UnboundPoints.Skip;
            if (!(Enforces || skips) || Description.Points is not { } bound || points.All(point => bound.ContainsKey(point.ToWireName())))
            {
                return;
            }
            var plan = await control.CallAsync(
                "plan_flow",
                new { points = points.Select(point => point.ToWireName()), bound = bound.Keys, unbound_points = skips ? "skip" : null },
                points[0],
                Reasons.RequestInvalid,
                cancellationToken).ConfigureAwait(false);
            skip = plan.GetProperty("skip").Read<string[]>();
            if (plan.Member("blocked") is { } blockedAt)
            {
                unbound = (InterventionPointExtensions.FromWireName(blockedAt.Text("intervention_point")!), ResultReader.Read(blockedAt.GetProperty("result")));
            }
        }
        catch (AgentControlBlockedException blocked) when (Enforces)
        {
            control.Report(points[0], mode, blocked.Result);
            throw;
        }
        catch (AgentControlBlockedException)
        {
            // Without enforcement, each evaluation reports the failure in its result.
        }
    }

    /// <summary>Passes an action's argument, runs the action, and passes what it returns.</summary>
    public async ValueTask<(Passed<TIn> Before, Passed<TOut> After)> RunAsync<TIn, TOut>(
        InterventionPoint before, TIn argument, Func<TIn, CancellationToken, ValueTask<TOut>> execute, InterventionPoint after)
    {
        ArgumentNullException.ThrowIfNull(execute);
        var first = await PassAsync(before, argument).ConfigureAwait(false);
        var returned = await execute(first.Value, cancellationToken).ConfigureAwait(false);
        return (first, await PassAsync(after, returned).ConfigureAwait(false));
    }

    /// <summary>Judges a subject and returns what may go ahead. In enforce mode it throws otherwise.</summary>
    public async ValueTask<Passed<T>> PassAsync<T>(InterventionPoint point, T value)
    {
        value = Sequences.Settled(value);
        var json = FrozenJson.Of(value);
        RefuseStreaming(point, json);
        Snapshots.SetSubject(snapshot, point, json);
        if (skip.Contains(point.ToWireName()))
        {
            cancellationToken.ThrowIfCancellationRequested();
            return new(value, Skipped);
        }
        var result = control.Labels is { } tracker
            ? await EvaluateLabelledAsync(point, tracker).ConfigureAwait(false)
            : await control.EvaluateAsync(point, snapshot, mode, cancellationToken).ConfigureAwait(false);
        if (Enforces)
        {
            await EnforceAsync(point, result, changed: () => !json.Matches(value)).ConfigureAwait(false);
        }
        var edits = Transforms(result) ? await WriteBack.EditsAsync(control, point, result, cancellationToken).ConfigureAwait(false) : null;
        // Nothing is waited for between this check and the action.
        if (Enforces && (!result.Immediate || json.IsLazy) && !json.Matches(value))
        {
            throw AgentControlBlockedException.Refusing(
                point, Reasons.ApprovalActionMismatch, $"the value changed while it was being judged{(json.IsLazy ? "; pass a list in place of its lazy sequence" : "")}");
        }
        if (edits is not null)
        {
            value = WriteBack.Apply(point, value, edits);
            var transformed = FrozenJson.Of(value);
            RefuseStreaming(point, transformed);
            Snapshots.SetSubject(snapshot, point, transformed);
        }
        cancellationToken.ThrowIfCancellationRequested();
        control.Labels?.Record(result);
        return new(value, result);
    }

    /// <summary>Judges a part of a larger value, and returns that value with any transform carried into it.</summary>
    public async ValueTask<Passed<T>> PassPartAsync<T>(InterventionPoint point, T whole, object? part)
    {
        var passed = await PassAsync(point, part).ConfigureAwait(false);
        return new(Transforms(passed.Result) ? WriteBack.Carry(point, whole, part, passed.Value) : whole, passed.Result);
    }

    /// <summary>Judges a turn's response, or the part that <paramref name="selector"/> picks, at <c>output</c>.</summary>
    public ValueTask<Passed<T>> PassOutputAsync<T>(T response, Func<T, object?>? selector) =>
        selector is null ? PassAsync(InterventionPoint.Output, response) : PassPartAsync(InterventionPoint.Output, response, selector(response));

    /// <summary>Returns a subject that was approved earlier, if the rest of the flow can run.</summary>
    public T Admit<T>(InterventionPoint point, JsonElement subject)
    {
        cancellationToken.ThrowIfCancellationRequested();
        RefuseUnbound();
        RefuseStreaming(point, FrozenJson.Of(subject));
        return WriteBack.Read<T>(point, subject);
    }

    public bool Transforms(InterventionPointResult result) => Enforces && result.Verdict.Decision == Decision.Transform;

    /// <summary>Reports a deny in place of an evaluation, and blocks with it in enforce mode.</summary>
    private InterventionPointResult Refuse(InterventionPoint point, InterventionPointResult result)
    {
        control.Report(point, mode, result);
        return Enforces ? throw new AgentControlBlockedException(point, result) : result;
    }

    /// <summary>A streamed answer would reach the caller before any policy saw it.</summary>
    private void RefuseStreaming(InterventionPoint point, FrozenJson subject)
    {
        if (Enforces && !Streams && point == InterventionPoint.PreModelCall && subject.HasTrue("stream"u8))
        {
            Refuse(point, InterventionPointResult.Refusal(Reasons.StreamingUnsupported, "the request has stream: true; use RunModelStreamAsync"));
        }
    }

    private async ValueTask<InterventionPointResult> EvaluateLabelledAsync(InterventionPoint point, LabelTracker tracker)
    {
        Snapshot labelled;
        try
        {
            labelled = await tracker.ApplyAsync(control.Runtime, snapshot, cancellationToken).ConfigureAwait(false);
        }
        catch (InvalidOperationException failure)
        {
            return Refuse(point, InterventionPointResult.Refusal(Reasons.RequestInvalid, failure));
        }
        return await control.EvaluateAsync(point, labelled, mode, cancellationToken).ConfigureAwait(false);
    }

    private void RefuseUnbound()
    {
        if (unbound is var (point, result))
        {
            throw new AgentControlBlockedException(point, result);
        }
    }

    private async ValueTask EnforceAsync(InterventionPoint point, InterventionPointResult result, Func<bool> changed)
    {
        var decision = result.Verdict.Decision;
        if (!decision.Permits() && decision != Decision.Escalate)
        {
            throw new AgentControlBlockedException(point, result);
        }
        // Nobody is asked to approve an action that cannot run.
        RefuseUnbound();
        if (decision == Decision.Escalate)
        {
            await Approval.RequireAsync(control, Description, point, result, resolver ?? control.Resolver, changed, cancellationToken).ConfigureAwait(false);
        }
    }
}
