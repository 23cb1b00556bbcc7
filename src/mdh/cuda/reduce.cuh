/* ---- The first pass: each block reduces its tiles into its own column of int_res ----
 *
 * Partial results start where P_CB_RES_DEST_LEVEL says. They move to L_CB_RES_DEST_LEVEL after each thread's tile, and
 * to G_CB_RES_DEST_LEVEL after each block's tile. In registers and in shared memory each thread has its own. In global
 * memory the block has only one for each point, so its threads along the reduced axes take turns. */

#define UNROLL_TILES _Pragma("unroll (L_LEVEL == REGISTERS ? OWN_TILES : 1)")

enum Level { REGISTERS, SHARED, GLOBAL };

constexpr int P_LEVEL = P_CB_RES_DEST_LEVEL, L_LEVEL = L_CB_RES_DEST_LEVEL, G_LEVEL = G_CB_RES_DEST_LEVEL;
constexpr int TEAM = product<threads>(KEPT, AXES), PARTS = product<blocks>(KEPT, AXES);
constexpr int OWN_TILES = product<thread_rounds>(0, KEPT), OWN_POINTS = product<thread_tile>(0, KEPT);
constexpr bool USES_SHARED = P_LEVEL == SHARED || L_LEVEL == SHARED || G_LEVEL == SHARED;
constexpr long long SHARED_COUNT = USES_SHARED ? TEAM * product<block_tile>(0, KEPT) : 1;
constexpr long long REGISTER_COUNT = P_LEVEL != REGISTERS   ? 1
                                     : L_LEVEL != REGISTERS ? OWN_POINTS
                                                            : (long long)OWN_TILES * OWN_POINTS;

static_assert(SHARED_COUNT * sizeof(Partial) + Inputs<CACHE_L_CB, false>::SHARED_BYTES <= SHARED_LIMIT,
              "the partial results and inputs pass 48 KiB of shared memory: lower an L_CB_SIZE or a NUM_WI_R");
static_assert(REGISTER_COUNT <= 1024,
              "too many partial results for registers: lower an L_CB_SIZE, or raise L_CB_RES_DEST_LEVEL");
static_assert(sizeof(TYPE_TS) >= ((Partial)0.5 ? 4 : sizeof(Partial)),
              "TYPE_TS is too narrow for partial results; i32(sum[k](...)) keeps an integer sum in 32 bits");

struct Partials {
    Partial *own, *shared;
    TYPE_TS *global;
    int member;

    __device__ __forceinline__ Partial &in_registers(int tile, int point) const
    {
        return own[(tile * OWN_POINTS + point) % REGISTER_COUNT];
    }
    __device__ __forceinline__ Partial &in_shared(const Walk &walk, int of) const
    {
        return shared[from_digits<block_tile>(walk.local, 0, KEPT) * TEAM + of];
    }
    __device__ __forceinline__ TYPE_TS &in_global(const Walk &walk) const
    {
        return global[from_digits<size>(walk.at, 0, KEPT) * PARTS];
    }

    __device__ __forceinline__ void add(int level, const Walk &walk, int tile, int point, Partial value) const
    {
        if (level == REGISTERS)
            in_registers(tile, point) = join<Kind>(in_registers(tile, point), value);
        else if (level == SHARED)
            in_shared(walk, member) = join<Kind>(in_shared(walk, member), value);
        else
            in_global(walk) = join<Kind>((Partial)in_global(walk), value);
    }

    __device__ __forceinline__ void move(int from, int to, const Walk &walk, int tile, int point) const
    {
        Partial &place = from == REGISTERS ? in_registers(tile, point) : in_shared(walk, member);
        add(to, walk, tile, point, place);
        place = identity<Kind>();
    }
};

/* visit(tile, point) for each of the thread's kept points. */
template <class Visit> __device__ __forceinline__ void for_own_points(Walk &walk, Visit visit)
{
    UNROLL_TILES
    for (int tile = 0; tile < OWN_TILES; tile++) {
        const bool exists = walk.to_thread_tile(tile, 0, KEPT);
        EACH (point, 0, OWN_POINTS) {
            if (walk.to_point(point, 0, KEPT) && exists)
                visit(tile, point);
        }
    }
}

template <bool NEEDED, class Work> __device__ __forceinline__ void in_turns(int member, Work work)
{
    for (int turn = 0; turn < (NEEDED ? TEAM : 1); turn++) {
        if (!NEEDED || turn == member)
            work();
        if (NEEDED && TEAM > 1)
            __syncthreads();
    }
}

template <int FROM, int TO> __device__ __forceinline__ void move_all(Walk &walk, const Partials &partials)
{
    if constexpr (FROM == SHARED && TO == GLOBAL) {
        __syncthreads();
        for_own_points(walk, [&](int tile, int point) {
            if ((tile * OWN_POINTS + point) % TEAM != partials.member)
                return;
            Partial total = partials.in_global(walk);
            for (int of = 0; of < TEAM; of++) {
                total = join<Kind>(total, partials.in_shared(walk, of));
                partials.in_shared(walk, of) = identity<Kind>();
            }
            partials.in_global(walk) = total;
        });
        __syncthreads();
    } else if constexpr (FROM < TO) {
        in_turns<TO == GLOBAL>(partials.member, [&] {
            for_own_points(walk, [&](int tile, int point) { partials.move(FROM, TO, walk, tile, point); });
        });
    }
}

template <class All>
__device__ __forceinline__ void reduce_block_tile(All &inputs, Walk &walk, const Partials &partials)
{
    UNROLL_TILES
    for (int tile = 0; tile < OWN_TILES; tile++) {
        if (!walk.to_thread_tile(tile, 0, KEPT))
            continue;
        for (int round = 0; round < product<thread_rounds>(KEPT, AXES); round++) {
            if (!walk.to_thread_tile(round, KEPT, AXES))
                continue;
            inputs.each([&](auto &input) { input.stage_thread(walk); });
            EACH (step, 0, product<thread_tile>(KEPT, AXES)) {
                const bool exists = walk.to_point(step, KEPT, AXES);
                EACH (point, 0, OWN_POINTS) {
                    if (walk.to_point(point, 0, KEPT) && exists)
                        partials.add(P_LEVEL, walk, tile, point, inputs.template term<Kind>(walk.at, walk.in_tile));
                }
            }
        }
        EACH (point, 0, P_LEVEL < L_LEVEL ? OWN_POINTS : 0) {
            if (walk.to_point(point, 0, KEPT))
                partials.move(P_LEVEL, L_LEVEL, walk, tile, point);
        }
    }
}

template <class All> __device__ __forceinline__ void first_pass(All &inputs, TYPE_TS *int_res)
{
    __shared__ Partial shared[SHARED_COUNT * sizeof(Partial) <= SHARED_LIMIT ? SHARED_COUNT : 1];
    Partial own[REGISTER_COUNT];
    Walk walk;
    locate<blocks>(blockIdx, walk.block);
    locate<threads>(threadIdx, walk.thread);
    const Partials partials = {own, shared, int_res + from_digits<blocks>(walk.block, KEPT, AXES),
                               (int)from_digits<threads>(walk.thread, KEPT, AXES)};
    EACH (k, 0, REGISTER_COUNT)
        own[k] = identity<Kind>();
    for (long long round = 0; round < product<block_rounds>(0, KEPT); round++) {
        if (!walk.to_block_tile(round, 0, KEPT))
            continue;
        for_own_points(walk, [&](int, int) {
            if (USES_SHARED)
                partials.in_shared(walk, partials.member) = identity<Kind>();
            if (partials.member == 0)
                partials.in_global(walk) = identity<Kind>();
        });
        __syncthreads();
        for (long long step = 0; step < product<block_rounds>(KEPT, AXES); step++) {
            if (!walk.to_block_tile(step, KEPT, AXES))
                continue;
            stage_block(inputs, walk);
            in_turns<L_LEVEL == GLOBAL>(partials.member, [&] { reduce_block_tile(inputs, walk, partials); });
            move_all<L_LEVEL, G_LEVEL>(walk, partials);
        }
        move_all<G_LEVEL, GLOBAL>(walk, partials);
        if (FINISHES && PARTS == 1 && partials.member == 0)
            for_own_points(walk, [&](int, int) {
                partials.in_global(walk) = inputs.template finish<Kind>(partials.in_global(walk), walk.at);
            });
    }
}
