// dotnet run --project examples/dotnet-email
using AgentControlSpecification;

using var control = AgentControl.FromPath(
    Path.Combine(AppContext.BaseDirectory, "manifest.yaml"),
    approvalResolver: (_, result, _) => new(ApprovalResolution.Suspend(actionIdentity: result.ActionIdentity)));

Email[] outbox =
[
    new("ada@example.com", "Lunch at noon?"),
    new("ada@example.com", "Your parcel is TRACK-42."),
    new("eve@example.net", "The plans are attached."),
    new("all@example.com", "The office is closed."),
];
foreach (var email in outbox)
{
    try
    {
        var run = await control.RunToolAsync<Email, string>("send_email", email, Send);
        Console.WriteLine($"{run.PreToolCallResult.Verdict.Decision}: {run.Value}");
    }
    catch (AgentControlBlockedException blocked)
    {
        Console.WriteLine(blocked.Message);
    }
    catch (AgentControlSuspendedException suspended)
    {
        Console.WriteLine(suspended.Message);
        // A real host stores the record, and resumes when a person has answered.
        var approval = ApprovalResolution.Allow(suspended.Result.ActionIdentity);
        Console.WriteLine($"Approved: {await control.ResumeAsync<Email, string>(suspended.Record, approval, Send)}");
    }
}

static ValueTask<string> Send(Email email, CancellationToken cancellationToken) => new($"sent \"{email.Body}\" to {email.To}");

internal sealed record Email(string To, string Body);
