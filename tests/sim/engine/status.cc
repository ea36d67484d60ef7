#include "engine/status.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "engine/machine.h"

namespace sim {
namespace {

constexpr int ExitCode = 70;

std::string describe(const char* kind, const char* format, va_list arguments) {
  char text[512];
  vsnprintf(text, sizeof text, format, arguments);
  std::string call = currentCall != nullptr ? std::string(currentCall) + ": " : "";
  return std::string("simulated driver: ") + kind + ": " + call + text + "\n";
}

}  // namespace

thread_local const char* currentCall;

void reportViolation(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string line = describe("violation", format, arguments);
  va_end(arguments);
  fputs(line.c_str(), stderr);
  if (!machine().directory.empty()) {
    int log = open((machine().directory + "/violations").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (write(log, line.data(), line.size()) < 0) die("cannot record the violation: %m");
    close(log);
  }
  const char* policy = getenv("TUTTI_SIM_VIOLATIONS");
  if (policy == nullptr || std::string(policy) != "report") _exit(ExitCode);
}

void die(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs(describe("error", format, arguments).c_str(), stderr);
  va_end(arguments);
  _exit(ExitCode);
}

}  // namespace sim
