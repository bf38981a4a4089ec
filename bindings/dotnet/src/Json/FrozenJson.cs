using System.Text.Json.Serialization;

namespace AgentControlSpecification;

/// <summary>A value's JSON at one moment, or the reason that it has none. Writing the latter throws.</summary>
[JsonConverter(typeof(Converter))]
internal sealed class FrozenJson
{
    private readonly byte[]? json;
    private readonly UnreadableValueException? problem;

    public FrozenJson(byte[] json) => this.json = json;

    private FrozenJson(UnreadableValueException problem) => this.problem = problem;

    public bool IsReadable => json is not null;

    /// <summary>Set if a lazy sequence was run, which may give other items the next time.</summary>
    public bool IsLazy { get; private init; }

    public JsonElement Element => WireJson.Parse(json ?? throw problem!);

    public static FrozenJson Of(object? value)
    {
        try
        {
            var lazyWrites = Sequences.LazyWrites;
            return new(WireJson.Write(value, HostJson.Write)) { IsLazy = Sequences.LazyWrites != lazyWrites };
        }
        catch (UnreadableValueException problem)
        {
            return new(problem);
        }
    }

    public bool Matches(object? value) => json is not null && json.AsSpan().SequenceEqual(Of(value).json);

    private sealed class Converter : JsonConverter<FrozenJson>
    {
        public override FrozenJson Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) => throw new NotSupportedException();

        public override void Write(Utf8JsonWriter writer, FrozenJson value, JsonSerializerOptions options) =>
            writer.WriteRawValue(value.json ?? throw value.problem!, skipInputValidation: true);
    }
}
