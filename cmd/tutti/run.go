package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"tutti/cmd/tutti/home"
)

const runDescription = `Run a command on Tutti: torchrun, mpirun, srun, a script.

It preloads the library ahead of any LD_PRELOAD, and points vLLM and SGLang at it. Arguments, signals and
the exit status pass through. At the end it says so if no process of this machine has used Tutti, or if one
has used another NCCL. Other machines need Tutti at the same path.`

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "run [--] COMMAND...",
		Short:   "Run a command on Tutti",
		Long:    runDescription,
		Example: "  tutti run -- torchrun --nproc-per-node 8 train.py\n  tutti run -- mpirun -np 8 ./all_reduce_perf",
		Args:    cobra.MinimumNArgs(1),
		Run: func(command *cobra.Command, args []string) {
			const notRunnable, notFound = 126, 127
			status, err := runOnTutti(args)
			if err == nil {
				exitLike(status)
			}
			if command.PrintErrln("tutti run:", err); errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
				os.Exit(notFound)
			}
			os.Exit(notRunnable)
		},
	}
	command.Flags().SetInterspersed(false)
	return command
}

func runOnTutti(args []string) (status syscall.WaitStatus, err error) {
	library, err := home.Library(home.ForThisMachine())
	if err != nil {
		return 0, err
	}
	marks, err := os.MkdirTemp("", "tutti-run-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(marks)
	// LD_PRELOAD has no way to quote these.
	if link := filepath.Join(marks, filepath.Base(library)); strings.ContainsAny(library, " :") && os.Symlink(library, link) == nil {
		library = link
	}
	settings := []string{
		"LD_PRELOAD=" + strings.TrimSuffix(library+":"+os.Getenv("LD_PRELOAD"), ":"), "VLLM_NCCL_SO_PATH=" + library, "SGLANG_NCCL_SO_PATH=" + library,
		"TUTTI_RUN_DIR=" + marks, namesThreads,
	}
	args, settings = forwardedByOpenMPI(args, settings)
	child := exec.Command(args[0], args[1:]...)
	child.Env, child.Stdin, child.Stdout, child.Stderr = append(os.Environ(), settings...), os.Stdin, os.Stdout, os.Stderr
	rivals := watchForRivals("TUTTI_RUN_DIR=" + marks)
	if err := supervise(child); child.ProcessState == nil {
		return 0, err
	}
	if users := rivals(); len(users) > 0 {
		fmt.Fprintf(os.Stderr, "tutti run: another NCCL has served %s. It may be linked statically, or opened by its path.\n", strings.Join(users, ", "))
	} else if served, _ := filepath.Glob(filepath.Join(marks, "served-*")); len(served) == 0 {
		fmt.Fprintln(os.Stderr, "tutti run: Tutti has served no call on this machine.")
	}
	return child.ProcessState.Sys().(syscall.WaitStatus), nil
}

// forwardedByOpenMPI makes its mpirun pass the settings to other machines, which it does only on request.
func forwardedByOpenMPI(args, settings []string) (_, _ []string) {
	const list = "OMPI_MCA_mca_base_env_list"
	if !regexp.MustCompile(`^(mpirun|mpiexec|orterun|prterun)\b`).MatchString(filepath.Base(args[0])) {
		return args, settings
	}
	if version, _ := exec.Command(args[0], "--version").Output(); !regexp.MustCompile(`Open MPI|OpenRTE|PRRTE`).Match(version) {
		return args, settings
	}
	var names, flags []string
	for _, setting := range settings {
		name, _, _ := strings.Cut(setting, "=")
		names, flags = append(names, name), append(flags, "-x", name)
	}
	// It refuses the two ways together.
	if listed := os.Getenv(list); listed != "" {
		return args, append(settings, list+"="+listed+";"+strings.Join(names, ";"))
	} else if slices.Contains(args, "mca_base_env_list") {
		return args, settings
	}
	return slices.Insert(args, 1, flags...), settings
}

// supervise runs the child to its end, and passes signals on to it.
func supervise(child *exec.Cmd) error {
	runtime.LockOSThread() // the parent-death signal follows the thread
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGABRT} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	if err := child.Start(); err != nil {
		return err
	}
	go func() {
		for s := range signals {
			if s != syscall.SIGINT && s != syscall.SIGQUIT || !isInForeground() {
				_ = child.Process.Signal(s)
			}
		}
	}()
	return child.Wait()
}

// isInForeground reports whether a terminal's keys signal the child directly.
func isInForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}

// exitLike ends this process as the child has ended. A signal that would dump core becomes a shell's status for it.
func exitLike(status syscall.WaitStatus) {
	if s := status.Signal(); slices.Contains([]syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL}, s) {
		signal.Reset(s)
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), s)
	}
	if status.Signaled() {
		os.Exit(128 + int(status.Signal()))
	}
	os.Exit(status.ExitStatus())
}
