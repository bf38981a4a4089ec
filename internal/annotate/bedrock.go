package annotate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sigv4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/libacs/libacs/wire/value"
)

var awsSecretKeys = []string{
	"aws_access_key_id", "aws_access_key_id_env", "aws_secret_access_key", "aws_secret_access_key_env",
	"aws_session_token", "aws_session_token_env",
}

var bedrockModelInPath = regexp.MustCompile(`/model/(.+)/converse$`)

// regionName keeps a region from naming another host, such as a bucket under "s3".
var regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-[0-9]+$`)

// bedrock authorizes Converse requests. Its region can come from the environment, so
// AWS's own host is only known at the call.
type bedrock struct {
	region                             string
	regionVariables                    []string
	ownHost                            bool
	sendKey                            authorizer // nil without an API key
	accessKey, secretKey, sessionToken secret
}

func newBedrock(c *config) chat {
	at := c.location("https://bedrock-runtime.invalid")
	at.refuseOther(c, "model", bedrockModelInPath)
	c.refuseMisplaced(optionPrefix, optionPrefix+"inferenceConfig.", "temperature", "topP", "maxTokens", "stopSequences")
	addresses := at.asWritten()
	if at.needsRoute("/converse") {
		addresses = at.joined("model/" + httpbinding.EscapePath(c.model(), true) + "/converse")
	}
	definition := value.Object(members{"name": value.String("annotation"), "schema": value.String(answerSchema(c.labelField()).JSON())})
	format := value.Object(members{"type": value.String("json_schema"), "structure": single("jsonSchema", definition)})
	return chat{
		service: c.authorizedService(addresses, c.bedrock(!at.isDefault).authorize),
		request: func(prompt, text value.Value) members {
			return members{"system": textParts(prompt), "messages": value.Array(message("user", textParts(text)))}
		},
		optional: members{"outputConfig": single("textFormat", format)},
		answer: func(reply value.Value) (string, error) {
			return answerText(reply.Get("output").Get("message").Get("content"), "output.message.content", reply.Get("stopReason"), "end_turn", "stop_sequence")
		},
	}
}

func (c *config) bedrock(ownHost bool) bedrock {
	b := bedrock{region: c.text("aws_region"), ownHost: ownHost}
	if b.region == "" && c.MayReadEnv {
		b.regionVariables = []string{"AWS_REGION", "AWS_DEFAULT_REGION"}
		c.envNames = append(c.envNames, b.regionVariables...)
	}
	if c.text("api_key", "api_key_env") != "" {
		b.sendKey = c.keyAuthorizer(c.secret("api_key", ""), "")
		return b
	}
	b.accessKey = c.requiredSecret("aws_access_key_id", "AWS_ACCESS_KEY_ID")
	b.secretKey = c.requiredSecret("aws_secret_access_key", "AWS_SECRET_ACCESS_KEY")
	// The ambient token belongs to the ambient key alone.
	if b.accessKey.variable == "AWS_ACCESS_KEY_ID" {
		b.sessionToken = c.secret("aws_session_token", "AWS_SESSION_TOKEN")
	} else {
		b.sessionToken = c.secret("aws_session_token", "")
	}
	return b
}

// awsDomain knows the public partitions. An isolated one needs base_url.
func awsDomain(region string) string {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return "amazonaws.com.cn"
	case strings.HasPrefix(region, "eusc-"):
		return "amazonaws.eu"
	}
	return "amazonaws.com"
}

func (b bedrock) authorize(request *http.Request, payload string, getenv environment) (err error) {
	region := b.region
	for _, name := range b.regionVariables {
		region = cmp.Or(region, getenv(name))
	}
	if !b.ownHost && !regionName.MatchString(region) || region == "" && b.sendKey == nil {
		return failed("it needs a region such as us-east-1 in aws_region or AWS_REGION")
	}
	if !b.ownHost {
		request.URL.Host = "bedrock-runtime." + region + "." + awsDomain(region)
	}
	if b.sendKey != nil {
		return b.sendKey(request, payload, getenv)
	}
	credentials := aws.Credentials{SessionToken: b.sessionToken.lookup(getenv)}
	if credentials.AccessKeyID, err = b.accessKey.read(getenv); err != nil {
		return err
	}
	if credentials.SecretAccessKey, err = b.secretKey.read(getenv); err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(payload))
	digest := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", digest)
	if sigv4.NewSigner().SignHTTP(request.Context(), credentials, request, digest, "bedrock", region, time.Now()) != nil {
		return failed("the request could not be signed")
	}
	return nil
}
