using System.Collections;
using System.Collections.Specialized;
using System.Reflection;
using System.Text.Json.Serialization;
using System.Xml;

namespace AgentControlSpecification;

/// <summary>Sequences whose items are not simply their content: lazy ones, and those that hold it elsewhere.</summary>
internal sealed class Sequences : JsonConverterFactory
{
    [ThreadStatic]
    private static int lazyWrites;

    /// <summary>Changes whenever this thread writes a lazy sequence.</summary>
    public static int LazyWrites => lazyWrites;

    /// <summary>Runs a lazy <see cref="IEnumerable{T}"/> once, so that the policy and the action get the same items.</summary>
    public static T Settled<T>(T value) => Settler<T>.Settle is { } settle ? settle(value) : value;

    public override bool CanConvert(Type typeToConvert) =>
        typeToConvert.IsAssignableTo(typeof(IEnumerable)) && typeToConvert != typeof(string) && !HasOwnConverter(typeToConvert)
        && (HidesContent(typeToConvert) || !IsCollection(typeToConvert));

    public override JsonConverter CreateConverter(Type typeToConvert, JsonSerializerOptions options) => (JsonConverter)Activator.CreateInstance(
        HidesContent(typeToConvert)
            ? typeof(Refusing<>).MakeGenericType(typeToConvert)
            : typeof(Lazy<,>).MakeGenericType(typeToConvert, ItemTypes(typeToConvert, typeof(IEnumerable<>)).FirstOrDefault(typeof(object))))!;

    private static bool HasOwnConverter(Type type) => type.IsDefined(typeof(JsonConverterAttribute), inherit: false);

    private static bool IsCollection(Type type) =>
        type.IsAssignableTo(typeof(ICollection)) || ItemTypes(type, typeof(ICollection<>)).Any() || ItemTypes(type, typeof(IReadOnlyCollection<>)).Any();

    // The first gives only its names. The others, like Newtonsoft's JToken, are sequences all the way down, and give only brackets.
    private static bool HidesContent(Type type) =>
        type.IsAssignableTo(typeof(NameObjectCollectionBase)) || type.IsAssignableTo(typeof(XmlNode))
        || ItemTypes(type, typeof(IEnumerable<>)).Any(item => !HasOwnConverter(item) && ItemTypes(item, typeof(IEnumerable<>)).Contains(item));

    private static IEnumerable<Type> ItemTypes(Type type, Type contract) =>
        type.GetInterfaces().Prepend(type).Where(found => found.IsGenericType && found.GetGenericTypeDefinition() == contract).Select(found => found.GenericTypeArguments[0]);

    private static IEnumerable<TItem>? ToCollection<TItem>(IEnumerable<TItem>? items) =>
        items is null or string or IReadOnlyCollection<TItem> or ICollection<TItem> ? items : items.ToList();

    private static class Settler<T>
    {
        public static readonly Func<T, T>? Settle = typeof(T).IsGenericType && typeof(T).GetGenericTypeDefinition() == typeof(IEnumerable<>)
            ? typeof(Sequences).GetMethod(nameof(ToCollection), BindingFlags.NonPublic | BindingFlags.Static)!
                .MakeGenericMethod(typeof(T).GenericTypeArguments).CreateDelegate<Func<T, T>>()
            : null;
    }

    private sealed class Lazy<T, TItem> : JsonConverter<T> where T : IEnumerable
    {
        public override T Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) =>
            JsonSerializer.Deserialize<List<TItem>>(ref reader, options) is T items ? items : throw new NotSupportedException();

        public override void Write(Utf8JsonWriter writer, T value, JsonSerializerOptions options)
        {
            if (value is not IReadOnlyCollection<TItem> items)
            {
                lazyWrites++;
                items = [.. value.Cast<TItem>()];
            }
            JsonSerializer.Serialize(writer, items, options);
        }
    }

    private sealed class Refusing<T> : JsonConverter<T>
    {
        public override T Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) => throw new NotSupportedException();

        public override void Write(Utf8JsonWriter writer, T value, JsonSerializerOptions options) => throw HostJson.Hidden(typeof(T));
    }
}
