using System.Text.RegularExpressions;

internal static partial class PackageTests
{
    /// <summary>One project serves both, because each build takes seconds.</summary>
    public static async Task ThePackageRunsTheExampleAndTheManualOutsideTheCheckout()
    {
        var version = File.ReadAllText(Path.Combine(Root, "VERSION")).Trim();
        using var project = new Folder();
        using var packages = new Folder();
        project.Write("App.csproj", $"""
            <Project Sdk="Microsoft.NET.Sdk">
              <PropertyGroup>
                <OutputType>Exe</OutputType>
                <TargetFramework>net8.0</TargetFramework>
                <ImplicitUsings>enable</ImplicitUsings>
                <Nullable>enable</Nullable>
                <TreatWarningsAsErrors>true</TreatWarningsAsErrors>
                <RunAnalyzers>false</RunAnalyzers>
              </PropertyGroup>
              <ItemGroup>
                <PackageReference Include="LibAcs" Version="{version}" />
                <None Update="manifest.yaml;policy/*" CopyToOutputDirectory="Always" />
              </ItemGroup>
            </Project>
            """);
        foreach (var name in (string[])["manifest.yaml", "policy/email.rego", "Program.cs"])
        {
            project.Write(name, File.ReadAllText(Path.Combine(Example, name)));
        }
        project.Write("global.json", File.ReadAllText(Path.Combine(Root, "bindings", "dotnet", "global.json")));
        Task Build(params string[] flags) => Start(
            Dotnet, ["build", "--disable-build-servers", "--output", "out", .. flags], project.Path,
            ("NUGET_PACKAGES", packages.Path), ("DOTNET_TieredPGO", "0"), ("DOTNET_gcServer", "0")).Finish();
        Task<string> Run() => Start(Dotnet, ["out/App.dll"], project.Path).Finish();

        await Build("--source", Path.Combine(Root, "dist"));
        Equal(File.ReadAllText(Path.Combine(Example, "expected.txt")).ReplaceLineEndings("\n"), await Run());
        True(File.Exists(Path.Combine(packages.Path, "libacs", version, "lib", "net8.0", "LibAcs.xml")));
        Contains("github.com/open-policy-agent/opa", File.ReadAllText(Path.Combine(packages.Path, "libacs", version, "THIRD_PARTY_NOTICES")));

        string[] pages = ["docs/dotnet.md", "docs/reference/dotnet.md"];
        var manual = string.Concat(pages.Select(page => File.ReadAllText(Path.Combine(Root, page)))).ReplaceLineEndings("\n");
        var samples = string.Concat(Sample().Matches(manual).Select(sample => sample.Groups[1].Value));
        project.Write("Program.cs", samples);
        await Build("--no-restore");
        Equal(string.Concat(Printed().Matches(samples).Select(comment => comment.Groups[1].Value)), await Run());
    }

    [GeneratedRegex("```csharp\n(.*?)```", RegexOptions.Singleline)]
    private static partial Regex Sample();

    [GeneratedRegex("// prints (.*\n)")]
    private static partial Regex Printed();
}
