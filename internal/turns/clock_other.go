//go:build !linux && !darwin

package turns

import "time"

func threadTime() (time.Duration, bool) { return 0, false }
