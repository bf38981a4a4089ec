namespace AgentControlSpecification;

/// <summary>A result's frame and the request that was judged, from which the library rebuilds the policy input.</summary>
internal sealed class JudgedInput(byte[] frame, byte[] request, string requestName)
{
    // Boxed, so that racing threads each see a whole value.
    private object? policyInput;

    public JsonElement PolicyInput => (JsonElement)(policyInput ??= Operations.Call("policy_input", Argument()).GetProperty("policy_input"));

    public object Argument() => new Dictionary<string, FrozenJson> { ["frame"] = new(frame), [requestName] = new(request) };
}
