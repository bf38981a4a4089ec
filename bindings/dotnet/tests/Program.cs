using System.Reflection;

// Every public static method of a class named *Tests is a test. One that returns
// cases gives several. Arguments keep the tests whose names contain one of them.
if (args is ["--child", var child, .. var rest])
{
    await (Task)(typeof(Children).GetMethod(child) ?? typeof(Waiting).GetMethod(child))!.Invoke(null, rest.Length == 0 ? null : [.. rest])!;
    return 0;
}

var cases = Assembly.GetExecutingAssembly().GetTypes()
    .Where(type => type.Name.EndsWith("Tests", StringComparison.Ordinal))
    .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static))
    .SelectMany(Expand)
    .Where(test => args.Length == 0 || args.Any(test.Name.Contains))
    .ToList();
var failures = 0;
foreach (var (name, run) in cases)
{
    try
    {
        await Task.Run(run).WaitAsync(TimeSpan.FromMinutes(6));
        Console.WriteLine($"ok   {name}");
    }
    catch (Exception failure)
    {
        failures++;
        Console.WriteLine($"FAIL {name}\n{failure}");
    }
}
Console.WriteLine($".NET: {cases.Count - failures} passed, {failures} failed");
return failures == 0 && cases.Count > 0 ? 0 : 1;

static IEnumerable<Case> Expand(MethodInfo method)
{
    var name = $"{method.DeclaringType!.Name}.{method.Name}";
    object? Invoke() => method.Invoke(null, BindingFlags.DoNotWrapExceptions, null, null, null);
    return method.ReturnType == typeof(IEnumerable<Case>)
        ? ((IEnumerable<Case>)Invoke()!).Select(test => test with { Name = $"{name}: {test.Name}" })
        : [new(name, () => Invoke() as Task ?? Task.CompletedTask)];
}

internal sealed record Case(string Name, Func<Task> Run);
