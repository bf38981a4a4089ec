/// <summary>The corpus that tests/golden/README.md describes.</summary>
internal static class GoldenTests
{
    private static readonly JsonSerializerOptions SnakeCase = new()
    {
        PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower,
        UnmappedMemberHandling = System.Text.Json.Serialization.JsonUnmappedMemberHandling.Disallow,
    };

    public static IEnumerable<Case> Corpus()
    {
        var files = Directory.GetFiles(Path.Combine(Root, "tests", "golden"), "*.json").Order().ToList();
        True(files.Count > 0);
        return files.SelectMany(file => Json(File.ReadAllText(file)).EnumerateArray().Select(golden =>
            new Case($"{Path.GetFileName(file)}: {golden.GetProperty("name")}", () => RunAsync(golden, Path.GetFileName(file) == "vectors.json"))));
    }

    private static async Task RunAsync(JsonElement golden, bool alwaysDispatches)
    {
        var expect = golden.GetProperty("expect");
        string? canonicalInput = null;
        var annotator = golden.Get("annotator_outputs") is { } outputs ? new Annotator((name, _) => new(Json(outputs.GetProperty(name).GetString()!))) : null;
        var policy = !alwaysDispatches && golden.Get("policy_output") is null ? null : new Policy(invocation =>
        {
            var output = Json(golden.GetProperty("policy_output").GetString()!);
            canonicalInput = invocation.GetProperty("canonical_input").GetString();
            return new(output);
        });
        using var folder = new Folder();
        if (expect.Get("load_error")?.GetString() is { } reason)
        {
            var message = Throws<InvalidOperationException>(() => Load(golden, folder, annotator, policy)).Message;
            True(message.StartsWith(reason, StringComparison.Ordinal), message);
            CheckTexts(expect, message);
            return;
        }

        using var control = Load(golden, folder, annotator, policy);
        var result = await control.EvaluateInterventionPointAsync(
            InterventionPointExtensions.FromWireName(golden.GetProperty("intervention_point").GetString()!),
            golden.GetProperty("snapshot"),
            golden.Get("mode")?.GetString() == "evaluate_only" ? EnforcementMode.EvaluateOnly : EnforcementMode.Enforce);
        Dictionary<string, object?> actual = new()
        {
            ["decision"] = result.Verdict.Decision.ToWireName(),
            ["reason"] = result.Verdict.Reason,
            ["message"] = result.Verdict.Message,
            ["result_labels"] = result.Verdict.ResultLabels,
            ["transform_applied"] = result.TransformedPolicyTargetApplied,
            ["transformed"] = result.TransformedPolicyTarget,
            ["canonical_input"] = canonicalInput,
            ["input_identity"] = result.InputIdentity,
            ["enforced_identity"] = result.EnforcedIdentity,
        };
        foreach (var member in expect.EnumerateObject().Where(member => member.Name is not ("mentions" or "omits")))
        {
            SameJson(member.Value.GetRawText(), actual[member.Name]);
        }
        CheckTexts(expect, string.Join('\n', result.Diagnostics));
        if (result.InputIdentity is not null)
        {
            Equal(result.InputIdentity, AgentControl.ActionIdentity(result.PolicyInput!.Value));
        }
    }

    private static AgentControl Load(JsonElement golden, Folder folder, Annotator? annotator, Policy? policy)
    {
        var options = golden.Get("options")?.Deserialize<AgentControlOptions>(SnakeCase);
        if (golden.Get("manifest_chain") is { } chain)
        {
            return AgentControl.FromManifestChain(chain.Deserialize<string[]>()!, annotator, policy, options: options);
        }
        var manifest = golden.GetProperty("manifest").GetString()!;
        if (golden.Get("files") is not { } files)
        {
            return AgentControl.FromNative(manifest, annotator, policy, options: options);
        }
        foreach (var file in files.EnumerateObject())
        {
            folder.Write(file.Name, file.Value.GetString()!);
        }
        return AgentControl.FromPath(folder.Write("manifest.yaml", manifest), annotator, policy, options: options);
    }

    private static void CheckTexts(JsonElement expect, string text)
    {
        Array.ForEach(expect.Get("mentions")?.Deserialize<string[]>() ?? [], part => Contains(part, text));
        Array.ForEach(expect.Get("omits")?.Deserialize<string[]>() ?? [], part => Omits(part, text));
    }

    private static JsonElement? Get(this JsonElement json, string name) => json.TryGetProperty(name, out var member) ? member : null;
}
