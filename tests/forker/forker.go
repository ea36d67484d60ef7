// Package forker forks as C programs do, which Go cannot: with the handlers, and with no exec.
package forker

/*
#include <unistd.h>

static int fork_and_sleep(unsigned seconds) {
	int child = fork();
	if (child == 0) {
		close(1);
		close(2);
		sleep(seconds);
		_exit(0);
	}
	return child;
}
*/
import "C"

// Linger leaves a child that keeps all descriptors but the output for some seconds. It reports whether it could.
func Linger(seconds int) bool { return C.fork_and_sleep(C.unsigned(seconds)) > 0 }
