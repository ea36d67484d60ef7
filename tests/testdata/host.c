// A program with habits of its own, which the library must live with. Its argument names one of the scenes
// at the end. It prints "done" if all went well.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <nccl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

static void fail(int line, const char* condition) {
  printf("line %d: %s does not hold; last error: %s\n", line, condition, ncclGetLastError(NULL));
  _exit(1);
}

static int is(const char* variable) { return getenv(variable) != NULL; }

enum { kCount = 1 << 18, kHangSeconds = 60 };
static ncclComm_t comms[2];
static int data[2][kCount];

static void connect_two(void) { REQUIRE(ncclCommInitAll(comms, 2, (int[]){0, 0}) == ncclSuccess); }

static void* reduce_one(void* pointer) {
  int rank = (intptr_t)pointer;
  for (int i = 0; i < kCount; i++) data[rank][i] = i + rank;
  REQUIRE(ncclAllReduce(data[rank], data[rank], kCount, ncclInt, ncclSum, comms[rank], NULL) == ncclSuccess);
  return NULL;
}

// In a group, the library's own threads do the work. Otherwise the callers do.
static void reduce(int is_grouped) {
  pthread_t other;
  REQUIRE(is_grouped ? ncclGroupStart() == ncclSuccess : pthread_create(&other, NULL, reduce_one, (void*)1) == 0);
  reduce_one(0);
  if (is_grouped) reduce_one((void*)1);
  REQUIRE(is_grouped ? ncclGroupEnd() == ncclSuccess : pthread_join(other, NULL) == 0);
  for (int i = 0; i < kCount; i++) REQUIRE(data[0][i] == 2 * i + 1 && data[1][i] == 2 * i + 1);
}

static void work(void) {
  connect_two();
  reduce(1);
}

// Signals

static const int signals[] = {SIGUSR1, SIGINT, SIGCHLD, SIGPROF};
static atomic_int received[NSIG], is_over, has_called;
static size_t handler_bytes;
static volatile char* guarded;

static void count(int signal) {
  volatile char frame[handler_bytes];
  for (size_t i = 0; i < sizeof frame; i += 8) frame[i] = -1;
  received[signal]++;
  if (signal == SIGSEGV) mprotect((void*)guarded, 1, PROT_READ | PROT_WRITE);
}

static void install_handlers(void) {
  struct sigaction action = {.sa_handler = count, .sa_flags = SA_RESTART | (is("ONSTACK") ? SA_ONSTACK : 0)};
  sigfillset(&action.sa_mask);
  for (size_t i = 0; i < LENGTH(signals); i++) sigaction(signals[i], &action, NULL);
  sigaction(SIGSEGV, &action, NULL);
}

static void* signal_every_thread(void* unused) {
  while (!is_over) {
    DIR* threads = opendir("/proc/self/task");
    for (struct dirent* entry; (entry = readdir(threads));) {
      for (size_t i = 0; i < LENGTH(signals); i++) syscall(SYS_tgkill, getpid(), atoi(entry->d_name), signals[i]);
    }
    closedir(threads);
    usleep(200);
  }
  return unused;
}

static void handlers(void) {
  // A signal stack has room for less than a thread's own.
  handler_bytes = is("ONSTACK") ? 12 << 10 : 72 << 10;
  if (is("BEFORE")) install_handlers();
  connect_two();
  if (!is("BEFORE")) install_handlers();
  pthread_t sender;
  REQUIRE(pthread_create(&sender, NULL, signal_every_thread, NULL) == 0);
  for (int round = 0; round < 40 || received[SIGCHLD] < 300; round++) reduce(round % 2);
  is_over = 1;
  pthread_join(sender, NULL);
  for (size_t i = 0; i < LENGTH(signals); i++) REQUIRE(received[signals[i]] > 0);

  handler_bytes = 64;
  guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *guarded = 1;
  REQUIRE(received[SIGSEGV] == 1);
}

// The program is also a tuner plugin, which keeps the logger and then declines.
static void (*plugin_log)(int level, unsigned long subsystems, const char* file, int line, const char* format, ...);

static ncclResult_t keep_logger(size_t ranks, size_t nodes, __typeof__(plugin_log) logger, void** context) {
  (void)ranks, (void)nodes, (void)context;
  plugin_log = logger;
  return ncclInvalidUsage;
}

const void* const ncclTunerPlugin_v4[] = {"host", keep_logger, keep_logger, keep_logger};

static void* call_and_stay(void* gate) {
  if (is("NCCL_TUNER_PLUGIN")) {
    plugin_log(3, 1, __FILE__, __LINE__, "a line from a plugin's own thread");
  } else {
    REQUIRE(ncclGroupStart() == ncclSuccess && ncclGroupEnd() == ncclSuccess);
  }
  sigset_t mask;
  REQUIRE(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGCHLD));
  has_called = 1;
  pthread_barrier_wait(gate);
  return NULL;
}

// Each thread's first call gets a fresh, small stack, and a storm of the signals that Go unblocks.
static void first_calls(void) {
  enum { kThreads = 200 };
  handler_bytes = 72 << 10;
  work();
  install_handlers();
  pthread_t threads[kThreads];
  pthread_barrier_t gate;
  pthread_barrier_init(&gate, NULL, kThreads + 1);
  for (int i = 0; i < kThreads; i++) {
    has_called = 0;
    REQUIRE(pthread_create(&threads[i], NULL, call_and_stay, &gate) == 0);
    for (; !has_called; sched_yield()) {
      int before = received[SIGCHLD];
      pthread_kill(threads[i], SIGCHLD);
      while (received[SIGCHLD] == before && !has_called) sched_yield();
    }
  }
  pthread_barrier_wait(&gate);
  for (int i = 0; i < kThreads; i++) pthread_join(threads[i], NULL);
  reduce(1);
}

// The program blocks signals in its only thread, and waits for them there.
static void waits(void) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &awaited, NULL);
  signal(SIGPIPE, SIG_IGN);
  work();
  sigaddset(&awaited, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &(sigset_t){{1 << (SIGTERM - 1)}}, NULL);
  for (int round = 0; round < 10; round++) {
    int sent = round % 2 ? SIGTERM : SIGCHLD;
    kill(getpid(), sent);
    reduce(1);
    REQUIRE(sigtimedwait(&awaited, NULL, &(struct timespec){0}) == sent);
  }
  REQUIRE(signal(SIGPIPE, SIG_IGN) == SIG_IGN);
}

// Exits

static void leave(int signal) {
  (void)signal;
  puts("done");
  exit(0);
}

// The main thread is in a call whose peer never comes.
static void exit_in_handler(void) {
  work();
  signal(SIGALRM, leave);
  ualarm(50000, 0);
  reduce_one(0);
  REQUIRE(!"the call returned");
}

static void destroy_two(void) {
  for (int rank = 0; rank < 2; rank++) printf("destroy gave %d\n", ncclCommDestroy(comms[rank]));
}

// The handler runs after the library's own.
static void destroy_at_exit(void) {
  atexit(destroy_two);
  work();
}

#define CU(name, ...) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(__VA_ARGS__)

// Ends a GPU's primary context, as cudaDeviceReset does.
static void reset(int device) {
  unsigned flags;
  for (int is_active; CU("cuDevicePrimaryCtxGetState", device, &flags, &is_active) == 0 && is_active;) {
    REQUIRE(CU("cuDevicePrimaryCtxRelease_v2", device) == 0);
  }
}

static void reset_then_exit(void) {
  void *context, *buffers[2];
  if (is("DESTROY")) atexit(destroy_two);
  REQUIRE(ncclCommInitAll(comms, 2, NULL) == ncclSuccess && ncclGroupStart() == ncclSuccess);
  for (int rank = 0; rank < 2; rank++) {
    REQUIRE(CU("cuDevicePrimaryCtxRetain", &context, rank) == 0 && CU("cuCtxSetCurrent", context) == 0);
    REQUIRE(CU("cuMemAlloc_v2", &buffers[rank], 4096L) == 0);
    REQUIRE(ncclAllReduce(buffers[rank], buffers[rank], 1024, ncclInt, ncclSum, comms[rank], NULL) == ncclSuccess);
  }
  REQUIRE(ncclGroupEnd() == ncclSuccess);
  reset(0);
  reset(1);
  usleep(100000);  // for the library's threads to meet the dead contexts
}

// Loading

static void without_proc(void) {
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 || mount("none", "/proc", "tmpfs", 0, NULL) != 0) {
    printf("skip: no mount namespace: %s\n", strerror(errno));
    exit(0);
  }
  work();
}

// Refuses every memfd that is not sealed against execution.
static void without_memfd(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 8 /* MFD_NOEXEC_SEAL */, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}) != 0) {
    printf("skip: no seccomp: %s\n", strerror(errno));
    exit(0);
  }
  REQUIRE(memfd_create("test", 0) < 0);
  REQUIRE(ncclCommInitAll(comms, 1, NULL) == ncclSuccess);
  reduce_one(0);
}

static void beside_others(void) {
  for (char* path = strtok(getenv("LIBRARIES"), ":"); path; path = strtok(NULL, ":")) REQUIRE(dlopen(path, RTLD_NOW));
  work();
  work();
}

int main(int argc, char** argv) {
#define SCENE(name) \
  {                 \
    #name, name     \
  }
  static const struct {
    const char* name;
    void (*play)(void);
  } scenes[] = {SCENE(work),
                SCENE(handlers),
                SCENE(first_calls),
                SCENE(waits),
                SCENE(exit_in_handler),
                SCENE(destroy_at_exit),
                SCENE(reset_then_exit),
                SCENE(without_proc),
                SCENE(without_memfd),
                SCENE(beside_others)};
  setvbuf(stdout, NULL, _IOLBF, 0);
  alarm(kHangSeconds);
  for (size_t i = 0; i < LENGTH(scenes); i++) {
    if (argc != 2 || strcmp(argv[1], scenes[i].name) != 0) continue;
    scenes[i].play();
    puts("done");
    return 0;
  }
  return 1;
}
