/* ---- The second pass: joins the blocks' columns of int_res ---- */

template <class All>
__device__ __forceinline__ void second_pass(const All &inputs, const TYPE_TS *int_res, TYPE_TS *result)
{
    constexpr int team = product<joining_threads>(KEPT, AXES), parts = product<blocks>(KEPT, AXES);
    constexpr int own_points = product<thread_tile>(0, KEPT);
    __shared__ Partial totals[product<joining_threads>(0, AXES)];
    Walk walk;
    locate<joining_blocks>(blockIdx, walk.block);
    locate<joining_threads>(threadIdx, walk.thread);
    const int member = from_digits<joining_threads>(walk.thread, KEPT, AXES);
    Partial *const ours = totals + from_digits<joining_threads>(walk.thread, 0, KEPT) * team;
    for (long long round = 0; round < product<block_rounds>(0, KEPT); round++) {
        if (!walk.to_block_tile(round, 0, KEPT))
            continue;
        for (int turn = 0; turn < product<thread_rounds>(0, KEPT) * own_points; turn++) {
            walk.to_thread_tile(turn / own_points, 0, KEPT);
            const bool exists = walk.to_point(turn % own_points, 0, KEPT);
            const long long point = from_digits<size>(walk.at, 0, KEPT);
            Partial total = identity<Kind>();
            for (int part = member; exists && part < parts; part += team)
                total = join<Kind>(total, (Partial)int_res[point * parts + part]);
            if (team > 1) {
                __syncthreads();
                ours[member] = total;
                __syncthreads();
            }
            if (!exists || member > 0)
                continue;
            for (int of = 1; of < team; of++)
                total = join<Kind>(total, ours[of]);
            result[point] = parts == 1 ? int_res[point] : inputs.template finish<Kind>(total, walk.at);
        }
    }
}
