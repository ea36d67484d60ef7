// NVTX ranges in the domain "NCCL", for the tool that a profiler injects.
#pragma once

// Set, before any thread has entered the core, if a tool takes ranges. Only then may they be pushed.
extern int has_ranges __attribute__((visibility("hidden")));

// Returns NULL, or a warning that says why the tool at this path gets no ranges.
const char* attach_nvtx_tool(const char* path);

void push_range(const char* name);
void pop_range(void);
