using System.Net;

namespace AgentControlSpecification;

/// <summary>Asks an <c>acs serve</c> server, and needs no native library. Any failure denies with <c>policy_invocation_failed</c>.</summary>
public sealed class HttpRuntimeClient : IAgentControlRuntime, IWireRuntime, IDisposable
{
    // A result holds the snapshot up to four times: as input, as target and twice transformed. A flow's state holds it once more.
    private const int MaxResponseBytes = 256 << 20;
    private const string FlowPath = "v1/operations/flow";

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
            var json = request.ToJson(includePolicyInput: true);
            return await SendAsync("v1/evaluate", json, (answer, digest) => ResultReader.Read(answer, json) with { PolicyDigest = digest }, cancellationToken)
                .ConfigureAwait(false);
        }
        catch (RefusalException problem)
        {
            return problem.Refusal;
        }
    }

    ValueTask<FlowAnswer> IWireRuntime.StepAsync(FlowRequest request, CancellationToken cancellationToken)
    {
        var json = WireJson.Write(request with { IncludePolicyInput = true });
        return SendAsync(FlowPath, json, (answer, _) => FlowAnswer.Read(answer, json, waited: true), cancellationToken);
    }

    /// <summary>Returns what <paramref name="read"/> makes of the answer and the policy's digest.</summary>
    private async ValueTask<T> SendAsync<T>(string path, byte[] body, Func<byte[], string?, T> read, CancellationToken cancellationToken)
    {
        string problem;
        try
        {
            using var content = new ByteArrayContent(body) { Headers = { ContentType = new("application/json") } };
            using var response = await client.PostAsync(path, content, cancellationToken).ConfigureAwait(false);
            if (response.StatusCode == HttpStatusCode.OK)
            {
                var digest = response.Headers.TryGetValues("Acs-Policy-Digest", out var digests) ? digests.First() : null;
                return read(await response.Content.ReadAsByteArrayAsync(cancellationToken).ConfigureAwait(false), digest);
            }
            if (path == FlowPath && response.StatusCode == HttpStatusCode.RequestEntityTooLarge)
            {
                throw new UnreadableValueException("the request is over the policy server's --max-body-bytes", Reasons.ResourceLimitExceeded);
            }
            problem = $"an unexpected answer with status {(int)response.StatusCode}" + response.StatusCode switch
            {
                HttpStatusCode.ServiceUnavailable => "; it is overloaded or stopping",
                HttpStatusCode.NotFound => "; check the address, and upgrade the server if it is older than this package",
                _ => "",
            };
        }
        catch (Exception failure) when (failure is not RefusalException)
        {
            cancellationToken.ThrowIfCancellationRequested();
            problem = failure switch
            {
                OperationCanceledException => "no answer in time",
                HttpRequestException http => http.HttpRequestError.ToString(),
                _ => failure.GetType().Name,
            };
        }
        throw new RefusalException($"the request to the policy server at {client.BaseAddress!.Authority} failed: {problem}", Reasons.PolicyInvocationFailed);
    }
}
