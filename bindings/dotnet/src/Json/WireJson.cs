using System.Buffers;
using System.Text.Encodings.Web;
using System.Text.Json.Serialization;

namespace AgentControlSpecification;

/// <summary>JSON in the library's own spelling: snake case, with nulls left out.</summary>
internal static class WireJson
{
    public const int MaxDepth = 1000;

    public static readonly JsonElement Null = Parse("null"u8);

    private const int MaxKeptBufferBytes = 4 << 20;

    private static readonly JsonSerializerOptions Options = new()
    {
        PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower,
        DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull,
        MaxDepth = MaxDepth,
    };

    [ThreadStatic]
    private static (ArrayBufferWriter<byte> Buffer, Utf8JsonWriter Writer)? idle;

    public static Utf8JsonReader Reader(ReadOnlySpan<byte> json) => new(json, new JsonReaderOptions { MaxDepth = 2 * MaxDepth });

    public static JsonElement Parse(ReadOnlySpan<byte> json)
    {
        var reader = Reader(json);
        return JsonElement.ParseValue(ref reader);
    }

    public static T Read<T>(this JsonElement json) => json.Deserialize<T>(Options) ?? throw new JsonException("Expected a value, not null.");

    public static T? Read<T>(ref Utf8JsonReader reader) => JsonSerializer.Deserialize<T>(ref reader, Options);

    /// <summary>Returns a member, unless it is absent or null.</summary>
    public static JsonElement? Member(this JsonElement json, string name) =>
        json.ValueKind == JsonValueKind.Object && json.TryGetProperty(name, out var member) && member.ValueKind != JsonValueKind.Null ? member : null;

    public static string? Text(this JsonElement json, string name) => json.Member(name)?.GetString();

    public static byte[] Write(object value) => Write(value, static (writer, value) => JsonSerializer.Serialize(writer, value, Options));

    public static byte[] Write<TState>(TState state, Action<Utf8JsonWriter, TState> write)
    {
        // The pair is taken while in use, because a value's getter may call back into this class.
        var (buffer, writer) = idle ?? NewWriter();
        idle = null;
        write(writer, state);
        writer.Flush();
        var json = buffer.WrittenSpan.ToArray();
        if (buffer.Capacity <= MaxKeptBufferBytes)
        {
            buffer.ResetWrittenCount();
            writer.Reset();
            idle = (buffer, writer);
        }
        return json;
    }

    private static (ArrayBufferWriter<byte>, Utf8JsonWriter) NewWriter()
    {
        var buffer = new ArrayBufferWriter<byte>();
        // This text never reaches a web page, and the library checks its syntax.
        return (buffer, new(buffer, new() { Encoder = JavaScriptEncoder.UnsafeRelaxedJsonEscaping, SkipValidation = true, MaxDepth = MaxDepth }));
    }
}
