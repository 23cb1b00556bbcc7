/* Named barriers, by which warpgroups take turns at the matrix units. Barrier 0 is the block's own. `threads` counts
 * those that pass a turn and those that await it. */
WEFT_DEVICE void weft_bar_sync(int side, int threads)
{
    asm volatile("bar.sync %0, %1;" ::"r"(side + 1), "r"(threads) : "memory");
}

WEFT_DEVICE void weft_bar_arrive(int side, int threads)
{
    asm volatile("bar.arrive %0, %1;" ::"r"(side + 1), "r"(threads) : "memory");
}
