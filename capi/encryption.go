package main

import "C"

import (
	"sync/atomic"

	"tutti/core/config"
	"tutti/core/fault"
)

// encryptionConfig is ncclEncryptionConfig_t.
type encryptionConfig struct {
	configHeader
	mode int32
	psk  word
}

const (
	encryptionConfigBytes = 32
	// minKeyBytes is NCCL's.
	minKeyBytes = 32
)

// The values of ncclEncryptionMode_t.
const (
	modeNone = iota
	modePSK
)

// presharedKey is nil while ncclSetEncryption has not turned TLS on.
var presharedKey atomic.Pointer[string]

//export tuttiSetEncryption
func tuttiSetEncryption(pointer word) C.int {
	return run("ncclSetEncryption", func() error {
		c, err := required[encryptionConfig]("config", pointer)
		switch {
		case err != nil:
			return err
		case c.magic != 0xcafebeef || c.size < encryptionConfigBytes:
			return fault.InvalidArgument.Errorf("config has the wrong magic or size: start from NCCL_ENCRYPTION_CONFIG_INITIALIZER")
		case c.mode == modeNone:
			presharedKey.Store(nil)
			return nil
		case c.mode != modePSK:
			return fault.InvalidArgument.Errorf("config.mode %d is not an ncclEncryptionMode_t", c.mode)
		}
		key := stringAt(c.psk)
		if len(key) < minKeyBytes {
			return fault.InvalidArgument.Errorf("config.psk must be a string of at least %d bytes", minKeyBytes)
		}
		presharedKey.Store(&key)
		return nil
	})
}

// applyEncryption adds what ncclSetEncryption has said. It cannot turn off what TUTTI_TLS has turned on.
func applyEncryption(settings *config.Sockets) {
	if key := presharedKey.Load(); key != nil {
		settings.TLS, settings.PresharedKey = true, *key
	}
}
