#include "base/arena.h"
#include "base/type.h"
#include "npy/npy.h"
#include "support/scratch.h"

static void put_npy(int version, const char *header, const void *data, size_t data_bytes)
{
    unsigned char bytes[512] = "\x93NUMPY";
    size_t length = strlen(header);
    bytes[6] = (unsigned char)version;
    bytes[8] = (unsigned char)length;
    unsigned char *end = mempcpy(mempcpy(bytes + (version == 1 ? 10 : 12), header, length), data, data_bytes);
    put_bytes("a.npy", bytes, (size_t)(end - bytes));
}

static void save(const weft_npy *array)
{
    weft_diag diag;
    weft_outputs outputs = {0};
    assert_ok(weft_outputs_finish(&outputs, weft_npy_write(&outputs, "a.npy", array, &diag), &diag));
}

static void assert_refused(const char *path, weft_status status, const char *cause)
{
    weft_diag diag;
    weft_npy array;
    assert_int_equal(weft_npy_read(path, &array, &diag), status);
    assert_null(array.data);
    assert_contains(diag.message, path);
    assert_contains(diag.message, cause);
}

static void reads_every_spelling(void **state)
{
    (void)state;
    static const struct {
        int version;
        const char *header, *data;
    } cases[] = {
        {1, "{'descr': '<u2', 'fortran_order': False, 'shape': (2, 3), }   \n", "\1\0\2\0\3\0\4\0\5\0\6\1"},
        {2, "{'descr': '>u2', 'fortran_order': False, 'shape': (2, 3)}\n", "\0\1\0\2\0\3\0\4\0\5\1\6"},
        {3, "{\"shape\":(2,3,),\"fortran_order\":True,\"descr\":\"<u2\"}", "\1\0\4\0\2\0\5\0\3\0\6\1"},
        {1, "{'descr': '>u2', 'fortran_order': True, 'shape': (2L, 3L), }\n", "\0\1\0\4\0\2\0\5\0\3\1\6"},
    };
    const uint16_t expected[] = {1, 2, 3, 4, 5, 262};
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        weft_diag diag;
        weft_npy array;
        put_npy(cases[k].version, cases[k].header, cases[k].data, sizeof expected);
        assert_ok(weft_npy_read("a.npy", &array, &diag));
        assert_true(array.type == WEFT_U16 && array.rank == 2 && array.dims[0] == 2 && array.dims[1] == 3);
        assert_memory_equal(array.data, expected, sizeof expected);
        weft_npy_free(&array);
    }
}

static void reorders_three_axes(void **state)
{
    (void)state;
    uint8_t data[24];
    for (int k = 0; k < 24; k++)
        data[k] = (uint8_t)k;
    put_npy(1, "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 4)}", data, sizeof data);
    weft_diag diag;
    weft_npy array;
    assert_ok(weft_npy_read("a.npy", &array, &diag));
    for (int k = 0; k < 24; k++)
        assert_int_equal(((const uint8_t *)array.data)[k], k / 12 + 2 * (k / 4 % 3) + 6 * (k % 4));
    weft_npy_free(&array);
}

static void round_trips_every_type_and_rank(void **state)
{
    (void)state;
    unsigned char data[256 * 8];
    for (size_t k = 0; k < sizeof data; k++)
        data[k] = (unsigned char)(k * 37 + k / 256);
    for (int type = 0; type < WEFT_TYPE_COUNT; type++) {
        for (int rank = 0; rank <= WEFT_MAX_RANK && !weft_travels_as_f32(type); rank++) {
            weft_diag diag;
            weft_npy array = {(weft_type)type, rank, {2, 2, 2, type % 3, 2, 2, 2, 2}, data}, back;
            save(&array);
            assert_ok(weft_npy_read("a.npy", &back, &diag));
            assert_true(back.type == array.type && back.rank == rank);
            assert_memory_equal(back.dims, array.dims, (size_t)rank * sizeof(int64_t));
            assert_memory_equal(back.data, data, weft_npy_bytes(&array));
            weft_npy_free(&back);
        }
    }
}

static void writes_the_header_that_numpy_writes(void **state)
{
    (void)state;
    float data[3] = {0};
    char bytes[256];
    save(&(weft_npy){WEFT_F32, 1, {3}, data});
    assert_int_equal(get_text("a.npy", bytes, sizeof bytes), 128 + sizeof data);
    const char start[] = "\x93NUMPY\1\0\x76\0{'descr': '<f4', 'fortran_order': False, 'shape': (3,), } ";
    assert_memory_equal(bytes, start, sizeof start - 1);
    assert_int_equal(bytes[127], '\n');
}

static void names_what_is_wrong_with_a_header(void **state)
{
    (void)state;
    static const struct {
        const char *descr, *shape;
        weft_status status;
        const char *cause;
    } cases[] = {
        {"'<c32'", "(1,)", WEFT_ERR_FORMAT, "complex"},
        {"'|O'", "(1,)", WEFT_ERR_FORMAT, "objects"},
        {"'<U2'", "(1,)", WEFT_ERR_FORMAT, "strings"},
        {"'<M8[ns]'", "(1,)", WEFT_ERR_FORMAT, "dates"},
        {"'<V2'", "(1,)", WEFT_ERR_FORMAT, "bfloat16"},
        {"'<f16'", "(1,)", WEFT_ERR_FORMAT, "extended"},
        {"[('x', '<f4')]", "(1,)", WEFT_ERR_FORMAT, "structured"},
        {"'<i3'", "(1,)", WEFT_ERR_FORMAT, "unknown"},
        {"''", "(1,)", WEFT_ERR_FORMAT, "damaged"},
        {"'<f4'", "(-2,)", WEFT_ERR_FORMAT, "damaged"},
        {"'<f4'", "(1 2)", WEFT_ERR_FORMAT, "damaged"},
        {"'<f4'", "(2,), 'extra': 1", WEFT_ERR_FORMAT, "damaged"},
        {"'<f4'", "(1,1,1,1,1,1,1,1,2)", WEFT_ERR_FORMAT, "more than 8 axes"},
        {"'<f4'", "(1,)", WEFT_ERR_FORMAT, "more data"},
        {"'<f4'", "(3000000000,)", WEFT_ERR_FORMAT, "8 of 12000000000 bytes"},
        {"'<f4'", "(4294967296, 4294967296)", WEFT_ERR_MEMORY, "overflows"},
        {"'<f4'", "(0, 4294967296, 4294967296)", WEFT_ERR_MEMORY, "overflows"},
        {"'<f4'", "(99999999999999999999,)", WEFT_ERR_MEMORY, "overflows"},
    };
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        char header[200];
        snprintf(header, sizeof header, "{'descr': %s, 'fortran_order': False, 'shape': %s}", cases[k].descr,
                 cases[k].shape);
        put_npy(1, header, "12345678", 8);
        assert_refused("a.npy", cases[k].status, cases[k].cause);
    }
    put_npy(1, "{'descr': '<f4', 'shape': ()}", "1234", 4);
    assert_refused("a.npy", WEFT_ERR_FORMAT, "fortran_order");
    put_npy(4, "{}", "", 0);
    assert_refused("a.npy", WEFT_ERR_FORMAT, "version 4.0");
}

static void names_files_of_other_kinds(void **state)
{
    assert_refused("absent.npy", WEFT_ERR_FILE, "No such file");
    assert_refused(*state, WEFT_ERR_FILE, "directory");
    put_text("a.npz", "PK\3\4 and so on");
    assert_refused("a.npz", WEFT_ERR_FORMAT, "archive");
    put_text("a.csv", "1,2,3\n");
    assert_refused("a.csv", WEFT_ERR_FORMAT, "not a .npy");
}

static void refuses_every_truncation(void **state)
{
    (void)state;
    double data[2] = {1, 2};
    char bytes[256];
    save(&(weft_npy){WEFT_F64, 1, {2}, data});
    for (size_t length = get_text("a.npy", bytes, sizeof bytes); length-- > 0;) {
        put_bytes("cut.npy", bytes, length);
        assert_refused("cut.npy", WEFT_ERR_FORMAT, length ? "truncated" : "empty");
    }
}

static void reads_a_pipe(void **state)
{
    (void)state;
    int32_t data[2] = {7, -7};
    char bytes[256], path[32];
    save(&(weft_npy){WEFT_I32, 1, {2}, data});
    size_t length = get_text("a.npy", bytes, sizeof bytes);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], bytes, length), length);
    close(ends[1]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    weft_diag diag;
    weft_npy array;
    assert_ok(weft_npy_read(path, &array, &diag));
    assert_memory_equal(array.data, data, sizeof data);
    weft_npy_free(&array);
    close(ends[0]);
}

static void counts_past_31_bits_and_names_what_does_not_fit(void **state)
{
    (void)state;
    weft_diag diag;
    weft_npy array = {WEFT_F64, 2, {INT64_C(1) << 31, INT64_C(1) << 28}, NULL};
    assert_int_equal(weft_npy_count(&array), INT64_C(1) << 59);
    assert_int_equal(weft_npy_allocate(&array, "field", &diag), WEFT_ERR_MEMORY);
    assert_contains(diag.message, "field: its 4611686018427387904 bytes do not fit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(reads_every_spelling),
        scratch_test(reorders_three_axes),
        scratch_test(round_trips_every_type_and_rank),
        scratch_test(writes_the_header_that_numpy_writes),
        scratch_test(names_what_is_wrong_with_a_header),
        scratch_test(names_files_of_other_kinds),
        scratch_test(refuses_every_truncation),
        scratch_test(reads_a_pipe),
        cmocka_unit_test(counts_past_31_bits_and_names_what_does_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
