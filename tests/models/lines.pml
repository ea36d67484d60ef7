// A line is data and a flag that arrive together: llPort and isWipeDue in device/kernels/fifo.h. A flag
// holds the message's number modulo WRAP. Signatures are taken to be equal, which is the worst case.

#define WIPE_PERIOD (WRAP / 2)
#define IS_WIPE_DUE(number) (number % WIPE_PERIOD >= WIPE_PERIOD - DEPTH)
#define CARRIES_FLAG(cell, number) ((memory[cell] & ~SPENT) == DATA(number))
