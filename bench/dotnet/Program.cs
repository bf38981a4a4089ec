using System.Diagnostics;
using System.Globalization;
using AgentControlSpecification;

switch (args)
{
    case ["--soak", var manifest, var request, var evaluations, var runtimes]:
        return await Soak.RunAsync(manifest, ReadRequest(request), int.Parse(evaluations, CultureInfo.InvariantCulture), int.Parse(runtimes, CultureInfo.InvariantCulture));
    case [var manifest, var request]:
        await MeasureAsync(manifest, ReadRequest(request));
        return 0;
    default:
        Console.Error.WriteLine("usage: LibAcs.Bench MANIFEST REQUEST | --soak MANIFEST REQUEST EVALUATIONS RUNTIMES");
        return 2;
}

static InterventionPointRequest ReadRequest(string path)
{
    var request = JsonSerializer.Deserialize<JsonElement>(File.ReadAllText(path));
    return new(InterventionPointExtensions.FromWireName(request.GetProperty("intervention_point").GetString()!), request.GetProperty("snapshot"));
}

static async Task MeasureAsync(string manifest, InterventionPointRequest request)
{
    using var control = AgentControl.FromPath(manifest);
    var samples = new List<long>();
    var decision = Decision.Deny;
    // The first round lets the JIT compiler reach its last tier.
    foreach (var seconds in (int[])[2, 1])
    {
        samples.Clear();
        for (var round = Stopwatch.StartNew(); round.Elapsed.TotalSeconds < seconds;)
        {
            var started = Stopwatch.GetTimestamp();
            decision = (await control.EvaluateInterventionPointAsync(request.InterventionPoint, request.Snapshot)).Verdict.Decision;
            samples.Add((long)Stopwatch.GetElapsedTime(started).TotalNanoseconds);
        }
    }
    samples.Sort();
    Console.WriteLine(JsonSerializer.Serialize(
        new { median_ns = samples[samples.Count / 2], p99_ns = samples[samples.Count * 99 / 100], decision = decision.ToWireName() }));
}
