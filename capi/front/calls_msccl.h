// The msccl entry points, as PREFIXED rows of calls.h.
