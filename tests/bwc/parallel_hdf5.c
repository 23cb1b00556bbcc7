/* Each MPI rank writes a slab of one filtered data set, and checks its neighbour's. Usage: bwc_parallel_hdf5 FILE */
#include <H5Zbwc.h>
#include <hdf5.h>
#include <math.h>
#include <stdio.h>

enum { DEPTH = 8, SIDE = 32, SLAB = DEPTH * SIDE * SIDE };

static double expected(int rank, int index)
{
    return sin((index % SIDE) / 5.0) + cos((rank * SLAB + index) / 900.0);
}

static herr_t transfer(hid_t set, int rank, double *values, int writes)
{
    const hsize_t start[] = {(hsize_t)rank * DEPTH, 0, 0}, count[] = {DEPTH, SIDE, SIDE};
    hid_t memory = H5Screate_simple(3, count, NULL), slab = H5Dget_space(set), way = H5Pcreate(H5P_DATASET_XFER);
    H5Sselect_hyperslab(slab, H5S_SELECT_SET, start, NULL, count, NULL);
    H5Pset_dxpl_mpio(way, H5FD_MPIO_COLLECTIVE);
    return writes ? H5Dwrite(set, H5T_NATIVE_DOUBLE, memory, slab, way, values)
                  : H5Dread(set, H5T_NATIVE_DOUBLE, memory, slab, way, values);
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    unsigned settings[H5Z_BWC_VALUES] = {0};
    H5Pset_bwc_bitrate(4, H5Z_BWC_VALUES, settings);
    H5Pset_bwc_codeblocks_d(4, 4, 2, 0, H5Z_BWC_VALUES, settings);
    H5Pset_bwc_tile(16, H5Z_BWC_VALUES, settings);
    H5Pset_bwc_decomp(2, H5Z_BWC_VALUES, settings);
    H5Pset_chunk(creation, 3, (hsize_t[]){DEPTH, SIDE, SIDE});
    H5Pset_filter(creation, H5Z_FILTER_BWC, H5Z_FLAG_MANDATORY, H5Z_BWC_VALUES, settings);
    hid_t file = H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t space = H5Screate_simple(3, (hsize_t[]){(hsize_t)ranks * DEPTH, SIDE, SIDE}, NULL);
    hid_t set = H5Dcreate2(file, "field", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, creation, H5P_DEFAULT);

    static double values[SLAB];
    for (int k = 0; k < SLAB; k++)
        values[k] = expected(rank, k);
    int neighbour = (rank + 1) % ranks;
    int failed = transfer(set, rank, values, 1) < 0 || H5Fflush(file, H5F_SCOPE_GLOBAL) < 0 ||
                 transfer(set, neighbour, values, 0) < 0;
    for (int k = 0; k < SLAB; k++)
        failed |= !(fabs(values[k] - expected(neighbour, k)) < 0.01);
    failed |= H5Dclose(set) < 0 || H5Fclose(file) < 0;
    printf("%s on rank %d\n", failed ? "Wrong" : "Right", rank);
    MPI_Finalize();
    return failed;
}
