using System.Net;
using System.Net.Http.Headers;

namespace AgentControlSpecification;

internal sealed class ServerFailureException(string message) : InvalidOperationException(message);

/// <summary>Asks an <c>acs serve</c> server, and needs no native library. Any failure denies with <c>policy_invocation_failed</c>.</summary>
public sealed class HttpRuntimeClient : IAgentControlRuntime, IWireRuntime, IDisposable
{
    // A result holds the snapshot up to four times: as input, as target and twice transformed.
    private const int MaxResponseBytes = 256 << 20;

    private readonly HttpClient client;

    /// <summary>Creates a client, without connecting.</summary>
    /// <param name="baseUrl">The server's HTTP or HTTPS address, without <c>/v1</c>.</param>
    /// <param name="token">The server's bearer token, if it has one.</param>
    /// <param name="timeout">How long one request may take. The default is 30 seconds.</param>
    /// <param name="handler">TLS and proxy settings. The client takes it over and turns its redirects off.</param>
    public HttpRuntimeClient(string baseUrl, string? token = null, TimeSpan? timeout = null, SocketsHttpHandler? handler = null)
    {
        if (!Uri.TryCreate(baseUrl.TrimEnd('/') + "/", UriKind.Absolute, out var address) || address.Scheme is not ("http" or "https"))
        {
            throw new ArgumentException("The address must start with http:// or https://.", nameof(baseUrl));
        }
        if (token is not null && token.AsSpan().ContainsAnyExceptInRange('!', '~'))
        {
            throw new ArgumentException("The token must be printable ASCII without spaces or line breaks.", nameof(token));
        }
        handler ??= new() { UseProxy = false, PooledConnectionLifetime = TimeSpan.FromMinutes(5) };
        handler.AllowAutoRedirect = false;
        client = new(handler) { BaseAddress = address, Timeout = timeout ?? TimeSpan.FromSeconds(30), MaxResponseContentBufferSize = MaxResponseBytes };
        client.DefaultRequestHeaders.Authorization = string.IsNullOrEmpty(token) ? null : new("Bearer", token);
    }

    /// <inheritdoc/>
    public ValueTask<InterventionPointResult> EvaluateInterventionPointAsync(InterventionPointRequest request, CancellationToken cancellationToken = default) =>
        ((IWireRuntime)this).EvaluateAsync(WireRequest.From(request), cancellationToken);

    /// <summary>Closes the connections.</summary>
    public void Dispose() => client.Dispose();

    async ValueTask<InterventionPointResult> IWireRuntime.EvaluateAsync(WireRequest request, CancellationToken cancellationToken)
    {
        try
        {
            // The server builds the policy input, because this host may not be able to load the library.
            return await SendAsync("v1/evaluate", request.ToJson(includePolicyInput: true), ReadResult, cancellationToken).ConfigureAwait(false);
        }
        catch (UnreadableValueException problem)
        {
            return problem.Refusal;
        }
        catch (InvalidOperationException failure)
        {
            return InterventionPointResult.Refusal(Reasons.PolicyInvocationFailed, failure.Message);
        }
    }

    // Never cached: the server can reload its manifest at any time.
    ValueTask<RuntimeDescription> IWireRuntime.DescribeAsync(CancellationToken cancellationToken) =>
        SendAsync("v1/describe", null, (json, _) => WireJson.Parse(json).Read<RuntimeDescription>() is { Points: not null } found ? found : null, cancellationToken);

    async ValueTask<JsonElement> IWireRuntime.CallAsync(string operation, object arguments, CancellationToken cancellationToken) => Operations.Checked(
        await SendAsync($"v1/operations/{operation}", WireJson.Write(arguments), (json, _) => WireJson.Parse(json), cancellationToken).ConfigureAwait(false));

    private static InterventionPointResult? ReadResult(byte[] json, HttpResponseHeaders headers) => ResultReader.Read(json, request: null) is { } result
        ? result with { PolicyDigest = headers.TryGetValues("Acs-Policy-Digest", out var digests) ? digests.First() : null }
        : null;

    private async ValueTask<T> SendAsync<T>(string path, byte[]? body, Func<byte[], HttpResponseHeaders, T?> read, CancellationToken cancellationToken)
    {
        string problem;
        try
        {
            using var request = new HttpRequestMessage(body is null ? HttpMethod.Get : HttpMethod.Post, path)
            {
                Content = body is null ? null : new ByteArrayContent(body) { Headers = { ContentType = new("application/json") } },
            };
            using var response = await client.SendAsync(request, cancellationToken).ConfigureAwait(false);
            if (response.StatusCode == HttpStatusCode.OK
                && read(await response.Content.ReadAsByteArrayAsync(cancellationToken).ConfigureAwait(false), response.Headers) is { } answer)
            {
                return answer;
            }
            problem = $"an unexpected answer with status {(int)response.StatusCode}"
                + (response.StatusCode == HttpStatusCode.ServiceUnavailable ? "; it is overloaded or stopping" : "");
        }
        catch (Exception failure)
        {
            cancellationToken.ThrowIfCancellationRequested();
            problem = failure switch
            {
                OperationCanceledException => "no answer in time",
                HttpRequestException http => http.HttpRequestError.ToString(),
                _ => failure.GetType().Name,
            };
        }
        throw new ServerFailureException($"the request to the policy server at {client.BaseAddress!.Authority} failed: {problem}");
    }
}
