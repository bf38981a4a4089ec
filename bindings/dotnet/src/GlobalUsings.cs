global using Snapshot = System.Collections.Generic.IReadOnlyDictionary<string, object?>;
