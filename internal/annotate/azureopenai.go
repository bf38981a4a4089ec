package annotate

import (
	"net/url"
	"regexp"
	"strings"
)

var deploymentInPath = regexp.MustCompile(`/deployments/([^/]+)(?:/chat/completions)?/?$`)

func newAzureOpenAI(c *config) chat {
	at, version := c.location(""), c.text("api_version")
	deployment := c.text("deployment", "model", "provider_config.model")
	at.refuseOther(c, "deployment", deploymentInPath)
	route := "v1/chat/completions"
	if version != "" {
		route = "deployments/" + url.PathEscape(deployment) + "/chat/completions"
	}
	var addresses []*url.URL
	switch {
	case strings.Contains(at.Path, "/chat/completions"):
		addresses = at.asWritten()
	case at.endsWith("/v1") || deploymentInPath.MatchString(at.EscapedPath()):
		addresses = append(at.joined("chat/completions"), at.URL)
	case c.text("endpoint") != "" || strings.Trim(at.Path, "/") == "":
		addresses = at.joined("openai/" + route)
		c.required("deployment", "deployment", "model", "provider_config.model")
	case deployment == "":
		addresses = at.asWritten()
	default:
		// The base_url of Azure's clients includes /openai, and their endpoint does not.
		addresses = at.orUnder(route)
	}
	if deployment == "" && (at.endsWith("/openai") || strings.Contains(addresses[0].Path, "openai/v1/")) {
		c.needs("deployment")
	}
	// The dated APIs take the deployment in the path, and the others in the body.
	if deploymentInPath.MatchString(addresses[0].EscapedPath()) {
		deployment = ""
	}
	return chatCompletions(c.service(withVersion(addresses, version), c.requiredSecret("api_key", "AZURE_OPENAI_API_KEY"), "api-key"), deployment)
}
