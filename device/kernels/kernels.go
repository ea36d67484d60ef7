// Package kernels holds the GPU kernels' source, and embeds what make has compiled of it.
package kernels

import "embed"

// The folder is never empty, so the package builds without a GPU compiler.
//
//go:embed all:compiled
var compiled embed.FS

// CUDA returns the fat binary, or nil in a build without it.
func CUDA() []byte {
	image, _ := compiled.ReadFile("compiled/cuda.fatbin")
	return image
}

// AMD returns the code object for a processor such as gfx942, or nil in a build without it.
func AMD(target string) []byte {
	image, _ := compiled.ReadFile("compiled/" + target + ".hsaco")
	return image
}
