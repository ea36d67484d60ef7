// Message::poll for a send, in device/kernels/fifo.h. The sender keeps the last credit that it has seen.

#define IS_COVERED(number, credit) (AHEAD(number, credit) < DEPTH)

inline awaitCredit(number, credit, seen) {
  if
  :: IS_COVERED(number, credit)
  :: d_step { !IS_COVERED(number, credit) && IS_COVERED(number, seen) -> credit = seen }
  :: !IS_COVERED(number, credit) && isReleased -> goto aborted
  fi
}
