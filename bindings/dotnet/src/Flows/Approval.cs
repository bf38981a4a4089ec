namespace AgentControlSpecification;

/// <summary>Asks a resolver about an escalation. The library decides what its answer means.</summary>
internal static class Approval
{
    /// <summary>Returns if the action was approved, and throws otherwise.</summary>
    public static async ValueTask RequireAsync(
        AgentControl control, RuntimeDescription description, InterventionPoint point, InterventionPointResult result,
        ApprovalResolver? resolver, Func<bool> changed, CancellationToken cancellationToken)
    {
        var named = control.Options.ApprovalResolvers;
        var begin = await control.CallAsync(
            "approval_begin",
            new { approval = description.Approval, has_resolver = resolver is not null, registered = named?.Keys ?? [] },
            point,
            Reasons.ApprovalResolverFailed,
            cancellationToken).ConfigureAwait(false);
        if (begin.Text("action") != "ask")
        {
            throw Blocked(point, begin, result, null);
        }
        var ask = begin.Text("resolver") is { } name ? named![name] : resolver!;

        ApprovalResolution? resolution = null;
        Exception? failure = null;
        var timedOut = false;
        try
        {
            (resolution, timedOut) = await HostCallback.RunAsync(
                token => ask(point, result, token), begin.Member("timeout_ms")?.GetInt64(), ask.Method, hold: null, cancellationToken).ConfigureAwait(false);
        }
        catch (NoThreadException problem)
        {
            throw new AgentControlBlockedException(point, problem.Refusal);
        }
        catch (Exception thrown) when (thrown is not OperationCanceledException)
        {
            failure = thrown;
        }

        var check = await control.CallAsync(
            "approval_check",
            new
            {
                approval = description.Approval,
                action_identity = result.ActionIdentity ?? result.EnforcedIdentity,
                judged = result.JudgedArgument(),
                resolution = timedOut ? new { outcome = "timed_out" } : ToWire(resolution),
                changed = changed(),
                allow_on_timeout = control.Options.AllowOnApprovalTimeout,
                policy_digest = result.PolicyDigest ?? description.PolicyDigest,
                verdict = new { decision = "escalate", result.Verdict.Reason, result.Verdict.Message },
            },
            point,
            Reasons.ApprovalResolverFailed,
            cancellationToken).ConfigureAwait(false);
        switch (check.Text("action"))
        {
            case "proceed":
                return;
            case "suspend":
                throw new AgentControlSuspendedException(point, result, resolution?.Handle) { Record = check.GetProperty("record").GetRawText() };
            default:
                throw Blocked(point, check, result, failure);
        }
    }

    /// <summary>Returns what a stored record approves, or throws.</summary>
    public static async ValueTask<ResumedAction> ResumeAsync(AgentControl control, string record, ApprovalResolution resolution, CancellationToken cancellationToken)
    {
        JsonElement stored;
        InterventionPoint point;
        try
        {
            stored = JsonSerializer.Deserialize<JsonElement>(record.TrimStart('\uFEFF'));
            point = InterventionPointExtensions.FromWireName(stored.Text("intervention_point")!);
        }
        catch (Exception cause) when (cause is JsonException or ArgumentException or InvalidOperationException)
        {
            // The parser's message can quote the record, which holds the snapshot.
            throw new ArgumentException("The text is not a suspension record.", nameof(record));
        }
        var description = await control.DescribeAsync(point, cancellationToken).ConfigureAwait(false);
        var answer = await control.CallAsync(
            "approval_resume",
            new { record = stored, resolution = ToWire(resolution), policy_digest = description.PolicyDigest },
            point,
            Reasons.ApprovalActionMismatch,
            cancellationToken).ConfigureAwait(false);
        return answer.Text("action") == "proceed"
            ? new(InterventionPointExtensions.FromWireName(answer.Text("intervention_point")!), answer.GetProperty("snapshot"), answer.Member("subject") ?? WireJson.Null)
            : throw new AgentControlBlockedException(point, ResultReader.Read(answer.GetProperty("result")));
    }

    private static object ToWire(ApprovalResolution? resolution) => new
    {
        outcome = resolution?.Outcome switch
        {
            ApprovalOutcome.Allow => "allow",
            ApprovalOutcome.Deny => "deny",
            ApprovalOutcome.Suspend => "suspend",
            _ => "failed",
        },
        action_identity = resolution?.ActionIdentity,
    };

    private static AgentControlBlockedException Blocked(InterventionPoint point, JsonElement answer, InterventionPointResult escalation, Exception? cause) =>
        new(point, answer.Member("result") is { } result ? ResultReader.Read(result) : escalation, cause);
}

/// <summary>An approved action, taken from inside the input that was hashed.</summary>
/// <param name="InterventionPoint">Where the flow was suspended.</param>
/// <param name="Snapshot">The snapshot that was judged.</param>
/// <param name="Subject">The value to act on: the arguments before an action, its result after one.</param>
public sealed record ResumedAction(InterventionPoint InterventionPoint, JsonElement Snapshot, JsonElement Subject);
