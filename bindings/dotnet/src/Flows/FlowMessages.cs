namespace AgentControlSpecification;

/// <summary>The arguments of the <c>flow</c> operation, as docs/reference/host-operations.md gives them. Null members are left out.</summary>
internal sealed record FlowRequest(
    string Event,
    FrozenJson? Value = null, FrozenJson? Stream = null, object? Result = null, object? Judged = null,
    object? Resolution = null, bool? Changed = null, JsonElement? Record = null, bool? Alone = null, object? Failure = null, object? Note = null,
    object? Flow = null, FrozenJson? Snapshot = null, FrozenJson? Tool = null, FrozenJson? Metadata = null, FrozenJson? State = null,
    IReadOnlyList<string>? Labels = null, bool? Telemetry = null, bool? IncludePolicyInput = null, bool? HostEvaluates = null)
{
    /// <summary>An event whose content the host cannot give.</summary>
    public static FlowRequest Failed(string name, RefusalException problem) => new(name, Failure: new { problem.Reason, detail = problem.Message });

    /// <summary>Returns a resolution as the machine takes it. Anything but a known outcome is a failure.</summary>
    public static object ToWire(ApprovalResolution? resolution) => resolution is not null && Enum.IsDefined(resolution.Outcome)
        ? new { outcome = WireNames.Outcomes.Name((int)resolution.Outcome), resolution.ActionIdentity, resolution.Approver }
        : new { outcome = "failed" };

    /// <summary>The event that brings the result of a host's own runtime.</summary>
    public static FlowRequest Of(InterventionPointResult result)
    {
        var (decision, reason, message, _, _, resultLabels) = result.Verdict;
        var given = new
        {
            verdict = new { decision = Enum.IsDefined(decision) ? decision.ToWireName() : null, reason, message, resultLabels },
            transformed_policy_target = result.TransformedPolicyTarget is { } target ? FrozenJson.Of(target) : null,
            result.TransformedPolicyTargetApplied,
            action_identity = result.ActionIdentity ?? result.EnforcedIdentity,
            result.PolicyDigest,
        };
        // The policy input holds the snapshot, and the other decisions do not read it.
        return new("result", Result: given, Judged: decision is Decision.Transform or Decision.Escalate ? result.JudgedArgument() : null);
    }
}

/// <summary>What the machine tells the host to do. A <see cref="JsonElement"/> that it left out is undefined.</summary>
internal sealed record FlowAnswer(
    string? Action, string? InterventionPoint, string? NextPoint = null, string? NextWork = null, string[]? Labels = null, StreamReading? Reading = null,
    string? Resolver = null, long? TimeoutMs = null, string? Mode = null, JsonElement[]? Edits = null, JsonElement? Record = null, JsonElement? Events = null,
    JsonElement Value = default, JsonElement Snapshot = default, JsonElement? Assembled = null, JsonElement? Stream = null, bool Skipped = false, bool WantsFailure = false)
{
    internal InterventionPoint Point => InterventionPointExtensions.FromWireName(InterventionPoint!);

    internal InterventionPointResult? Result { get; set; }

    /// <summary>The text to send back with the next event.</summary>
    internal FrozenJson? State { get; private set; }

    /// <summary>Set if anything was waited for, so that host code may have run.</summary>
    internal bool Waited { get; private set; }

    /// <summary>Reads the three lines of an answer, and overwrites one byte of them.</summary>
    /// <exception cref="UnreadableValueException">The operation refused the request.</exception>
    public static FlowAnswer Read(Span<byte> json, byte[] request, bool waited)
    {
        var text = json.TrimEnd("\n"u8);
        var (first, last) = (text.IndexOf(",\n\"result\":"u8), text.LastIndexOf((byte)'\n'));
        if (first < 0)
        {
            throw Refused(WireJson.Parse(text));
        }
        if (!text[(last - 1)..].StartsWith(",\n\"state\":"u8) || text[^1] != '}')
        {
            throw new JsonException("The answer has no state.");
        }
        text[first] = (byte)'}';
        var head = WireJson.Reader(text[..(first + 1)]);
        var answer = WireJson.Read<FlowAnswer>(ref head)!;
        var result = text[(first + ",\n\"result\":".Length)..(last - 1)];
        answer.Result = result.SequenceEqual("null"u8) ? null : ResultReader.Read(result, request, "flow");
        (answer.State, answer.Waited) = (new(text[(last + "\n\"state\":".Length)..^1].ToArray()), waited);
        return answer;
    }

    // In place of an error, an evaluation that was dropped while it waited gives a result that denies.
    private static UnreadableValueException Refused(JsonElement whole)
    {
        var error = whole.Member("error") ?? whole;
        var reason = (error.Member("verdict") ?? error).Text("reason") ?? throw new JsonException("The answer has no action.");
        return new(string.Join('\n', error.GetProperty("diagnostics").Read<EvaluationDiagnostic[]>().AsEnumerable()), reason);
    }
}

/// <summary>How much of a model's stream to read.</summary>
internal sealed record StreamReading(long? MaxBytes = null, bool PassThrough = false, bool Incremental = false, long StepBytes = 0, long MaxStepBytes = 0);
