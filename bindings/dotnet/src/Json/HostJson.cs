using System.Buffers;
using System.Collections;
using System.Globalization;
using System.Numerics;
using System.Reflection;
using System.Security;
using System.Text;
using System.Text.Json.Serialization;
using System.Text.Json.Serialization.Metadata;

namespace AgentControlSpecification;

/// <summary>A value that a policy cannot be shown. The message names types, never content.</summary>
internal sealed class UnreadableValueException(string message, string reason = Reasons.RequestInvalid) : RefusalException(message, reason);

/// <summary>The host's values as JSON: the web defaults, but nothing is hidden from the policy unnoticed.</summary>
internal static class HostJson
{
    public static readonly JsonSerializerOptions Options = new(JsonSerializerDefaults.Web)
    {
        IncludeFields = true,
        // The serializer recurses, and this is what stops it on a cycle.
        MaxDepth = 256,
        Converters = { new WellFormedStringConverter(), new BigIntegerConverter(), new Sequences() },
        TypeInfoResolver = new DefaultJsonTypeInfoResolver { Modifiers = { RefuseHiddenContent } },
    };

    // Their properties describe content without giving it.
    private static readonly Type[] Opaque =
        [typeof(Stream), typeof(TextReader), typeof(StringBuilder), typeof(Task), typeof(HttpContent), typeof(FormattableString), typeof(SecureString), typeof(IEnumerator)];

    /// <summary>Writes a value by its runtime type, or throws <see cref="UnreadableValueException"/>.</summary>
    public static void Write(Utf8JsonWriter writer, object? value)
    {
        try
        {
            if (value is JsonElement element)
            {
                element.WriteTo(writer);
            }
            else
            {
                JsonSerializer.Serialize(writer, value, Options);
            }
        }
        catch (Exception cause) when (cause is not UnreadableValueException)
        {
            throw writer.CurrentDepth >= WireJson.MaxDepth
                ? new UnreadableValueException("the snapshot is nested past max_policy_input_depth", Reasons.ResourceLimitExceeded)
                : new UnreadableValueException(
                    $"a value has no JSON form ({cause.GetType().Name}); look for a cycle, NaN, a delegate or a getter that throws");
        }
    }

    public static UnreadableValueException Hidden(Type type) => new($"a policy cannot see the content of a {type.Name}; pass the content itself");

    private static void RefuseHiddenContent(JsonTypeInfo info)
    {
        if (info.Kind != JsonTypeInfoKind.Object)
        {
            return;
        }
        var type = info.Type;
        var hasOnlyPrivateState = info.Properties.Count == 0 && info.PolymorphismOptions is null && HasFields(type);
        if (hasOnlyPrivateState || Opaque.Any(type.IsAssignableTo))
        {
            info.OnSerializing = _ => throw Hidden(type);
        }
        else if (!type.IsSealed)
        {
            var callback = info.OnSerializing;
            info.OnSerializing = value =>
            {
                callback?.Invoke(value);
                if (value.GetType() != type && HasMoreThan(info, Options.GetTypeInfo(value.GetType())))
                {
                    throw new UnreadableValueException(
                        $"a {value.GetType().Name} declared as {type.Name} would lose members; declare it as object or add [JsonDerivedType]");
                }
            };
        }
    }

    private static bool HasMoreThan(JsonTypeInfo declared, JsonTypeInfo actual) =>
        actual.Kind != JsonTypeInfoKind.Object || actual.Properties.ExceptBy(declared.Properties.Select(shown => shown.Name), property => property.Name).Any();

    private static bool HasFields(Type? type) =>
        type is not null && (type.GetFields(BindingFlags.Instance | BindingFlags.NonPublic).Length > 0 || HasFields(type.BaseType));

    /// <summary>The serializer would replace a lone surrogate, and the policy would judge other text than the action gets.</summary>
    private sealed class WellFormedStringConverter : JsonConverter<string>
    {
        public override string? Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) => reader.GetString();

        public override string ReadAsPropertyName(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) => reader.GetString()!;

        public override void Write(Utf8JsonWriter writer, string value, JsonSerializerOptions options) => writer.WriteStringValue(Checked(value));

        public override void WriteAsPropertyName(Utf8JsonWriter writer, string value, JsonSerializerOptions options) => writer.WritePropertyName(Checked(value));

        private static string Checked(string text)
        {
            var rest = text.AsSpan();
            while (rest.IndexOfAnyInRange('\uD800', '\uDFFF') is >= 0 and var at)
            {
                rest = Rune.DecodeFromUtf16(rest[at..], out _, out var length) == OperationStatus.Done
                    ? rest[(at + length)..]
                    : throw new UnreadableValueException("a string has a lone surrogate");
            }
            return text;
        }
    }

    private sealed class BigIntegerConverter : JsonConverter<BigInteger>
    {
        public override BigInteger Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) =>
            BigInteger.TryParse(JsonElement.ParseValue(ref reader).GetRawText(), CultureInfo.InvariantCulture, out var value) ? value : throw new JsonException();

        public override void Write(Utf8JsonWriter writer, BigInteger value, JsonSerializerOptions options) =>
            writer.WriteRawValue(value.ToString(CultureInfo.InvariantCulture));
    }
}
