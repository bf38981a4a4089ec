namespace AgentControlSpecification;

/// <summary>Reads a result in one pass, since every decision pays for it.</summary>
internal static class ResultReader
{
    /// <summary>Returns the result of <paramref name="request"/>, which the <c>policy_input</c> operation takes as <paramref name="requestName"/>.</summary>
    public static InterventionPointResult Read(ReadOnlySpan<byte> json, byte[] request, string requestName = "request")
    {
        Verdict? verdict = null;
        JsonElement? target = null, policyInput = null, events = null;
        string? inputIdentity = null, enforcedIdentity = null;
        JudgedInput? judged = null;
        EvaluationDiagnostic[]? diagnostics = null;
        var applied = false;

        var reader = WireJson.Reader(json);
        reader.Read();
        while (NextMember(ref reader, out var name))
        {
            if (name.SequenceEqual("verdict"u8))
            {
                verdict = ReadVerdict(ref reader);
            }
            else if (name.SequenceEqual("transformed_policy_target"u8))
            {
                target = ReadUnlessNull(ref reader);
            }
            else if (name.SequenceEqual("transformed_policy_target_applied"u8))
            {
                applied = reader.GetBoolean();
            }
            else if (name.SequenceEqual("input_identity"u8))
            {
                inputIdentity = reader.GetString();
            }
            else if (name.SequenceEqual("enforced_identity"u8))
            {
                enforcedIdentity = reader.GetString();
            }
            else if (name.SequenceEqual("policy_input_frame"u8))
            {
                judged = new(json[(int)reader.TokenStartIndex..(int)reader.BytesConsumed].ToArray(), request, requestName);
            }
            else if (name.SequenceEqual("policy_input"u8))
            {
                policyInput = ReadUnlessNull(ref reader);
            }
            else if (name.SequenceEqual("diagnostics"u8))
            {
                diagnostics = WireJson.Read<EvaluationDiagnostic[]>(ref reader);
            }
            else if (name.SequenceEqual("events"u8))
            {
                events = ReadUnlessNull(ref reader);
            }
            else
            {
                reader.Skip();
            }
        }
        // This throws if anything follows the object.
        reader.Read();
        return new(
            verdict ?? throw new JsonException("The result has no verdict."),
            applied ? target ?? WireJson.Null : null, policyInput, enforcedIdentity, applied, inputIdentity, enforcedIdentity)
        {
            Diagnostics = diagnostics ?? [],
            Judged = judged,
            Events = events,
        };
    }

    private static Verdict ReadVerdict(ref Utf8JsonReader reader)
    {
        string? decision = null, reason = null, message = null;
        Transform? transform = null;
        Evidence? evidence = null;
        string[]? labels = null;
        VerdictWarning[]? warnings = null;
        while (NextMember(ref reader, out var name))
        {
            if (name.SequenceEqual("decision"u8))
            {
                decision = reader.GetString();
            }
            else if (name.SequenceEqual("reason"u8))
            {
                reason = reader.GetString();
            }
            else if (name.SequenceEqual("message"u8))
            {
                message = reader.GetString();
            }
            else if (name.SequenceEqual("transform"u8))
            {
                transform = WireJson.Read<Transform>(ref reader);
            }
            else if (name.SequenceEqual("evidence"u8))
            {
                evidence = WireJson.Read<Evidence>(ref reader);
            }
            else if (name.SequenceEqual("result_labels"u8))
            {
                labels = WireJson.Read<string[]>(ref reader);
            }
            else if (name.SequenceEqual("warnings"u8))
            {
                warnings = WireJson.Read<VerdictWarning[]>(ref reader);
            }
            else
            {
                reader.Skip();
            }
        }
        return new((Decision)WireNames.Decisions.Index(decision), reason, message, transform, evidence, labels ?? []) { Warnings = warnings };
    }

    private static JsonElement? ReadUnlessNull(ref Utf8JsonReader reader) =>
        reader.TokenType == JsonTokenType.Null ? null : JsonElement.ParseValue(ref reader);

    /// <summary>Moves to the next member's value, or to the end of the object.</summary>
    private static bool NextMember(scoped ref Utf8JsonReader reader, out ReadOnlySpan<byte> name)
    {
        var found = reader.Read() && reader.TokenType == JsonTokenType.PropertyName;
        name = reader.ValueSpan;
        return found && reader.Read();
    }
}
