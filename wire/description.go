package wire

import "github.com/libacs/libacs/wire/value"

// Description says what a runtime has loaded. The zero Description is that of a
// runtime about which nothing is known.
type Description struct {
	// Points has the points that the manifest binds. It is nil if they are unknown.
	Points map[Point]PointDescription `json:"points"`
	// Approval is the manifest's section of that name, if it has one.
	Approval     value.Value `json:"approval"`
	PolicyDigest string      `json:"policy_digest"`
	Limits       Limits      `json:"limits"`
	// TrustedResults has the paths of each tool's trusted_result. The empty path is the whole result.
	TrustedResults map[string][]string `json:"-"`
}

// PointDescription names what runs at a point.
type PointDescription struct {
	PolicyID   string   `json:"policy_id"`
	Annotators []string `json:"annotators"`
	// These are set if nothing at the point can read that part of a session's history.
	IgnoresCalls   bool `json:"-"`
	IgnoresSources bool `json:"-"`
}

// StreamRelease says when a stream's text leaves.
type StreamRelease string

// The empty StreamRelease means ReleaseWhole.
const (
	// ReleaseWhole holds a stream until its whole response is permitted.
	ReleaseWhole StreamRelease = "whole"
	// ReleaseIncremental lets text go as it is permitted. What has left cannot be recalled.
	ReleaseIncremental StreamRelease = "incremental"
)

// StreamFormat is a provider's streaming protocol.
type StreamFormat string

// The protocols that can be assembled. The empty StreamFormat means OpenAIChat.
const (
	OpenAIChat        StreamFormat = "openai_chat"
	OpenAIResponses   StreamFormat = "openai_responses"
	AnthropicMessages StreamFormat = "anthropic_messages"
)

// PlainText is the format of a flow whose host takes the text out of a framework's own stream.
const PlainText StreamFormat = "text"
