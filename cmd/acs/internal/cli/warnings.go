package cli

import (
	"log/slog"

	"github.com/libacs/libacs/internal/load"
)

// LogWarnings tells an operator of the files and settings that a load left without effect.
func LogWarnings(log *slog.Logger, warnings []load.Warning) {
	const most = 20
	for _, warning := range warnings[:min(most, len(warnings))] {
		log.Warn(warning.Message, "code", warning.Code, "file", warning.File)
	}
	if len(warnings) > most {
		log.Warn("run acs validate to see every warning", "warnings", len(warnings))
	}
}
