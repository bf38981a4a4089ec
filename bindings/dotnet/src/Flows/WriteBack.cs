using System.Collections;
using System.Reflection;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization.Metadata;

namespace AgentControlSpecification;

/// <summary>Applies a transform to a copy of the host's typed value. Places that it does not name keep their objects.</summary>
internal static class WriteBack
{
    private static readonly Func<object, object> ShallowCopy =
        typeof(object).GetMethod(nameof(MemberwiseClone), BindingFlags.Instance | BindingFlags.NonPublic)!.CreateDelegate<Func<object, object>>();

    /// <summary>Returns a copy with the machine's edits made. The machine then checks that the copy shows them.</summary>
    /// <exception cref="RefusalException">The type cannot hold the new value.</exception>
    public static object? Apply(object? subject, Type declared, JsonElement[] edits)
    {
        try
        {
            return Edited(subject, declared, [.. edits.Select(Edit.Read)], depth: 0);
        }
        catch (Exception cause)
        {
            throw DoesNotFit(subject?.GetType() ?? declared, cause);
        }
    }

    /// <summary>Carries a transform of <paramref name="part"/> into each place where <paramref name="whole"/> holds it, or blocks.</summary>
    public static T Carry<T>(InterventionPoint point, T whole, object? part, object? transformed)
    {
        var (before, after, json) = (FrozenJson.Of(part).Element, FrozenJson.Of(transformed).Element, FrozenJson.Of(whole));
        Edit[] edits = json.IsReadable ? [.. Find(json.Element, before, []).Select(path => new Edit(path, after))] : [];
        if (edits.Length == 0)
        {
            throw AgentControlBlockedException.Refusing(
                point, Reasons.TransformInvalid, $"the transformed {point.ToWireName()} is not a member of the {typeof(T).Name}, so the change would be lost");
        }
        try
        {
            var edited = (T)Edited(whole, typeof(T), edits, depth: 0)!;
            // The machine knows nothing of these edits, and a setter can ignore its value.
            var shown = FrozenJson.Of(edited).Element;
            return edits.All(edit => Holds(edit.Path.Aggregate(shown, Child), after)) ? edited : throw new JsonException("The type undid a change.");
        }
        catch (Exception cause)
        {
            throw new AgentControlBlockedException(point, DoesNotFit(whole?.GetType() ?? typeof(T), cause).Refusal);
        }
    }

    /// <summary>Returns the JSON as a typed value, or blocks if the type would change it.</summary>
    public static T Read<T>(InterventionPoint point, JsonElement json)
    {
        try
        {
            var value = (T)Convert(json, typeof(T), previous: null)!;
            return Holds(json, FrozenJson.Of(value).Element) ? value : throw new JsonException("The type adds a member that nobody approved.");
        }
        catch (Exception cause)
        {
            throw AgentControlBlockedException.Refusing(point, Reasons.ApprovalActionMismatch, $"the approved value does not fit a {typeof(T).Name} ({cause.GetType().Name})");
        }
    }

    // The cause's message can quote the value, so only its type is kept.
    private static RefusalException DoesNotFit(Type type, Exception cause) =>
        new($"the transformed value does not fit a {type.Name} ({cause.GetType().Name})", Reasons.TransformInvalid);

    private static JsonElement Child(JsonElement json, object step) => step is int index ? json[index] : json.Member((string)step) ?? WireJson.Null;

    private static object? Edited(object? current, Type declared, Edit[] edits, int depth)
    {
        if (edits is [var whole] && whole.Path.Length == depth)
        {
            return Convert(whole.Value ?? WireJson.Null, declared, current);
        }
        var places = edits.GroupBy(edit => edit.Path[depth]).Select(place => (place.Key, Edits: place.ToArray())).ToArray();
        bool Removes(Edit[] own) => own is [{ Value: null } only] && only.Path.Length == depth + 1;

        var type = current!.GetType();
        var info = HostJson.Options.GetTypeInfo(type);
        if (current is IDictionary source && IsOf(type, typeof(Dictionary<,>)) && type.GenericTypeArguments[0] == typeof(string))
        {
            var copy = (IDictionary)Activator.CreateInstance(type, source, type.GetProperty("Comparer")!.GetValue(source))!;
            foreach (var (key, own) in places.OrderBy(place => !Removes(place.Edits)))
            {
                if (Removes(own))
                {
                    copy.Remove(key);
                }
                else
                {
                    copy[key] = Edited(source[key], type.GenericTypeArguments[1], own, depth + 1);
                }
            }
            return copy;
        }
        if (current is IList items && info.Kind == JsonTypeInfoKind.Enumerable && (type.IsArray || IsOf(type, typeof(List<>))))
        {
            var copy = (IList)(current is Array array ? array.Clone() : Activator.CreateInstance(type, items)!);
            foreach (var (index, own) in places)
            {
                copy[(int)index] = Edited(items[(int)index], type.GetElementType() ?? type.GenericTypeArguments[0], own, depth + 1);
            }
            return copy;
        }
        var properties = places.Select(place => info.Properties.FirstOrDefault(property => property.Name.Equals(place.Key))).ToArray();
        if (properties.All(property => property is { Get: not null, Set: not null, CustomConverter: null, IsExtensionData: false }))
        {
            var copy = ShallowCopy(current);
            foreach (var (property, (_, own)) in properties.Zip(places))
            {
                property!.Set!(copy, Edited(property.Get!(current), property.PropertyType, own, depth + 1));
            }
            return copy;
        }
        return Convert(EditedJson(FrozenJson.Of(current).Element, edits, depth), declared, current);
    }

    private static JsonElement EditedJson(JsonElement json, Edit[] edits, int depth)
    {
        var root = JsonNode.Parse(json.GetRawText(), documentOptions: new() { MaxDepth = WireJson.MaxDepth })!;
        foreach (var (path, value) in edits)
        {
            var parent = path[depth..^1].Aggregate(root, (node, step) => (step is int index ? node[index] : node[(string)step])!);
            var replacement = value?.Deserialize<JsonNode>(HostJson.Options);
            if (path[^1] is int index)
            {
                parent[index] = replacement;
            }
            else if (value is null)
            {
                parent.AsObject().Remove((string)path[^1]);
            }
            else
            {
                parent[(string)path[^1]] = replacement;
            }
        }
        return FrozenJson.Of(root).Element;
    }

    /// <summary>Reads the JSON as the type that was there before if it can, else as the declared type.</summary>
    private static object? Convert(JsonElement json, Type declared, object? previous)
    {
        if (previous is not null && previous.GetType() != declared)
        {
            try
            {
                return Convert(json, previous.GetType(), previous: null);
            }
            catch (Exception cause) when (cause is JsonException or NotSupportedException or InvalidOperationException)
            {
                // The transform changed the value's shape, which the declared type may still hold.
            }
        }
        var converted = json.Deserialize(declared, HostJson.Options);
        // Deserializing drops what a type cannot set, and a redaction must not be dropped.
        return Holds(FrozenJson.Of(converted).Element, json) ? converted : throw new JsonException($"A {declared.Name} cannot hold the value.");
    }

    /// <summary>Members that only <paramref name="actual"/> has are a new object's defaults, and do not count.</summary>
    private static bool Holds(JsonElement actual, JsonElement wanted) => actual.ValueKind == wanted.ValueKind && wanted.ValueKind switch
    {
        JsonValueKind.Object => HoldsMembers(Snapshots.Members(actual), wanted),
        JsonValueKind.Array => actual.GetArrayLength() == wanted.GetArrayLength()
            && actual.EnumerateArray().Zip(wanted.EnumerateArray()).All(pair => Holds(pair.First, pair.Second)),
        JsonValueKind.String => actual.ValueEquals(wanted.GetString()),
        JsonValueKind.Number => actual.TryGetDecimal(out var left) && wanted.TryGetDecimal(out var right) ? left == right : actual.GetDouble() == wanted.GetDouble(),
        _ => true,
    };

    private static bool HoldsMembers(Dictionary<string, object?> actual, JsonElement wanted) =>
        wanted.EnumerateObject().All(member => Holds((JsonElement?)actual.GetValueOrDefault(member.Name) ?? WireJson.Null, member.Value));

    private static bool Equal(JsonElement left, JsonElement right) => Holds(left, right) && Holds(right, left);

    private static IEnumerable<object[]> Find(JsonElement json, JsonElement part, object[] path) => Equal(json, part) ? [path] : json.ValueKind switch
    {
        JsonValueKind.Object => json.EnumerateObject().SelectMany(member => Find(member.Value, part, [.. path, member.Name])),
        JsonValueKind.Array => json.EnumerateArray().SelectMany((item, index) => Find(item, part, [.. path, index])),
        _ => [],
    };

    private static bool IsOf(Type type, Type definition) => type.IsGenericType && type.GetGenericTypeDefinition() == definition;

    /// <summary>A new value at a path of names and indexes. Without a value, the member is removed.</summary>
    private sealed record Edit(object[] Path, JsonElement? Value)
    {
        public static Edit Read(JsonElement edit) => new(
            [.. edit.GetProperty("path").EnumerateArray().Select(object (step) => step.ValueKind == JsonValueKind.String ? step.GetString()! : step.GetInt32())],
            edit.TryGetProperty("value", out var value) ? value : null);
    }
}
