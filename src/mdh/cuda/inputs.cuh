/* ---- Inputs, and their copies in shared memory and in registers ---- */

enum Edge { NONE, PAD, CLAMP, WRAP, MIRROR };

/* Along one axis of an array, the subscripts are low + steps . point, plus from 0 up to spread. */
struct Side {
    long long dim;
    Edge edge;
    long long low;
    int spread, steps[AXES];
};

/* What one tile reads of an array. */
template <class Window, Count tile> struct Box {
    static CONSTANT int length(int d)
    {
        int all = Window::side(d).spread + 1;
        for (int a = 0; a < AXES; a++)
            all += (Window::side(d).steps[a] < 0 ? -1 : 1) * Window::side(d).steps[a] * (tile(a) - 1);
        return all;
    }

    /* How far the box's first element is from the subscript of the tile's first point. */
    static CONSTANT int lead(int d)
    {
        int all = 0;
        for (int a = 0; a < AXES; a++)
            all -= Window::side(d).steps[a] < 0 ? Window::side(d).steps[a] * (tile(a) - 1) : 0;
        return all;
    }

    static constexpr long long COUNT = product<length>(0, Window::RANK);
};

template <class Window, bool IN_SHARED, bool IN_REGISTERS> struct Input {
    using Type = typename Window::Type;
    using BlockBox = Box<Window, covered_tile>;
    using ThreadBox = Box<Window, thread_tile>;
    static constexpr int RANK = Window::RANK;
    static constexpr long long SHARED_BYTES = IN_SHARED ? BlockBox::COUNT * sizeof(Type) + 8 : 0;
    static_assert(!IN_REGISTERS || ThreadBox::COUNT <= 1024,
                  "too much for registers: lower a P_CB_SIZE, or set CACHE_P_CB=0");

    static CONSTANT int is_filled(int d)
    {
        return Window::side(d).dim > 0;
    }
    static_assert(product<is_filled>(0, RANK), "with these G_CB_SIZE values an input has no elements");

    struct Shift {
        int along[RANK];
    };

    const Type *array;
    const Type *shared;
    int corner[RANK]; /* Of the thread's box in the block's. */
    Type own[IN_REGISTERS ? ThreadBox::COUNT : 1];

    static INLINE long long reach(int d, const int *point)
    {
        long long sum = 0;
        EACH (a, 0, AXES)
            sum += Window::side(d).steps[a] ? (long long)Window::side(d).steps[a] * point[a] : 0;
        return sum;
    }

    /* A box may hang over the array's end even where no point reads there. */
    INLINE Type fetch(const int *point, const int *shift) const
    {
        long long offset = 0;
        bool inside = true;
        EACH (d, 0, RANK) {
            const long long dim = Window::side(d).dim,
                            period = Window::side(d).edge == WRAP || dim < 2 ? dim : 2 * dim - 2;
            long long at = Window::side(d).low + reach(d, point) + shift[d];
            if (Window::side(d).edge == CLAMP)
                at = at < 0 ? 0 : at < dim ? at : dim - 1;
            else if (Window::side(d).edge >= WRAP)
                at = (at % period + period) % period, at = at < dim ? at : period - at;
            else if (Window::side(d).edge == PAD || IN_SHARED || IN_REGISTERS || Window::IS_TABLE)
                inside &= 0 <= at && at < dim;
            offset = offset * dim + at;
        }
        if constexpr (Window::IS_TABLE)
            return inside ? Window::table(offset) : Type();
        else
            return inside ? array[offset] : Type();
    }

    /* By all the block's threads, between two barriers. */
    __device__ __forceinline__ void stage_block(const Walk &walk)
    {
        if constexpr (IN_SHARED && SHARED_BYTES <= SHARED_LIMIT) {
            __shared__ Type box[BlockBox::COUNT];
            shared = box;
            const int rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
            for (int k = rank; k < BlockBox::COUNT; k += product<threads>(0, AXES)) {
                int shift[RANK];
                to_digits<BlockBox::length>(k, 0, RANK, shift);
                EACH (d, 0, RANK)
                    shift[d] -= BlockBox::lead(d);
                box[k] = fetch(walk.origin, shift);
            }
        }
    }

    __device__ __forceinline__ void stage_thread(const Walk &walk)
    {
        int first[AXES], place[RANK];
        EACH (a, 0, AXES)
            first[a] = walk.origin[a] + walk.offset[a];
        EACH (d, 0, RANK)
            corner[d] = reach(d, walk.offset) + BlockBox::lead(d) - ThreadBox::lead(d);
        EACH (k, 0, IN_REGISTERS ? ThreadBox::COUNT : 0) {
            to_digits<ThreadBox::length>(k, 0, RANK, place);
            EACH (d, 0, RANK)
                place[d] += IN_SHARED ? corner[d] : -ThreadBox::lead(d);
            own[k] = IN_SHARED ? shared[from_digits<BlockBox::length>(place, 0, RANK)] : fetch(first, place);
        }
    }

    INLINE Type read(const int *at, const int *in_tile, Shift shift) const
    {
        if constexpr (!IN_SHARED && !IN_REGISTERS)
            return fetch(at, shift.along);
        EACH (d, 0, RANK)
            shift.along[d] += reach(d, in_tile) + ThreadBox::lead(d) + (IN_REGISTERS ? 0 : corner[d]);
        return IN_REGISTERS ? own[from_digits<ThreadBox::length>(shift.along, 0, RANK)]
                            : shared[from_digits<BlockBox::length>(shift.along, 0, RANK)];
    }
};

template <class All> __device__ __forceinline__ void stage_block(All &inputs, const Walk &walk)
{
    static_assert(All::SHARED_BYTES <= SHARED_LIMIT,
                  "the inputs' tiles pass 48 KiB of shared memory: lower an L_CB_SIZE, or set CACHE_L_CB=0");
    if (CACHE_L_CB) {
        __syncthreads();
        inputs.each([&](auto &input) { input.stage_block(walk); });
        __syncthreads();
    }
}
