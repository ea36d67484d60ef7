package program

// MinCellBytes is what a cell of scratch holds where the slots are shorter, or there are none.
const MinCellBytes = 16 << 10
