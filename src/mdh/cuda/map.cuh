/* ---- The map. It has no partial results, so the RES_DEST_LEVEL macros have nothing to place. ---- */

template <class All> __device__ __forceinline__ void first_pass(All &inputs, TYPE_TS *result)
{
    Walk walk;
    locate<blocks>(blockIdx, walk.block);
    locate<threads>(threadIdx, walk.thread);
    for (long long round = 0; round < product<block_rounds>(0, AXES); round++) {
        if (!walk.to_block_tile(round, 0, AXES))
            continue;
        stage_block(inputs, walk);
        for (int turn = 0; turn < product<thread_rounds>(0, AXES); turn++) {
            if (!walk.to_thread_tile(turn, 0, AXES))
                continue;
            inputs.each([&](auto &input) { input.stage_thread(walk); });
            EACH (point, 0, product<thread_tile>(0, AXES)) {
                if (walk.to_point(point, 0, AXES))
                    result[from_digits<size>(walk.at, 0, AXES)] = inputs.template term<Kind>(walk.at, walk.in_tile);
            }
        }
    }
}
