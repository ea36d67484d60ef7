// The core's shared object, which the front carries within itself.
#pragma once

// Returns the loader's handle for a new copy of the core. Otherwise it returns NULL, and sets *failure to
// a text that lasts until the next call. One thread calls it at a time.
void* open_image(const char** failure);
