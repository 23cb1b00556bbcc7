/* Warpgroups take turns at the matrix units. `threads` counts those that give a turn and those that await it. */
WEFT_DEVICE void weft_await_turn(int whose, int threads)
{
    asm volatile("bar.sync %0, %1;" ::"r"(whose + 1), "r"(threads) : "memory");
}

WEFT_DEVICE void weft_give_turn(int whose, int threads)
{
    asm volatile("bar.arrive %0, %1;" ::"r"(whose + 1), "r"(threads) : "memory");
}
