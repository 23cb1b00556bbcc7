! The parts of the Fortran module that the example leaves out.
program module
    use, intrinsic :: iso_c_binding
    use weft
    implicit none

    type(weft_context) :: context
    type(weft_program) :: source
    type(weft_options) :: options
    type(weft_kernel) :: rows
    type(weft_diag) :: diag
    type(c_ptr) :: address
    integer(c_int32_t), target :: a(2, 3) = reshape([1, 2, 10, 20, 100, 200], [2, 3]), two(2), three(3), back(2, 3)
    complex(c_float_complex), target :: z(2, 2) = reshape([(1, 2), (3, 4), (5, 6), (7, 8)], [2, 2]), sums(2)

    call weft_program_parse(source, "bad.weft", "kernel k(", diag)
    call require(diag%status == WEFT_ERR_SOURCE .and. index(weft_message(diag), "bad.weft:1:") == 1, "a located error")

    call weft_context_open(context, "cpu", threads=1)
    call weft_program_parse(source, "rows.weft", &
                            "kernel rows(A: T[M,N], by: T) -> (s: T[M]) { s[i] = by * sum[j](A[i,j]) }", diag)
    call require(diag%status == WEFT_OK, "a success clears the status")
    call weft_options_define(options, "T", "i32")
    call weft_options_dynamic(options, "M")
    call weft_options_dynamic(options, "N")
    call weft_options_set(options, WEFT_OPTION_DETERMINISTIC, 1)
    call weft_kernel_create(rows, context, source, "rows", options)

    call weft_kernel_verify(rows, [weft_array(a), weft_value(2), weft_array(two)])
    call require(all(two == [222, 444]), "subscripts keep their order")
    call weft_kernel_run(rows, [weft_array(a, reversed=.true.), weft_value(1), weft_array(three)])
    call require(all(three == [3, 30, 300]), "reversed subscripts")

    call weft_memory_allocate(context, c_sizeof(a), address)
    call weft_memory_upload(context, address, c_loc(a), c_sizeof(a))
    call weft_kernel_run(rows, [weft_device_array(address, WEFT_I32, shape(a, c_int64_t)), weft_value(-1), &
                                weft_array(two)])
    call weft_memory_download(context, c_loc(back), address, c_sizeof(a))
    call weft_memory_free(context, address)
    call require(all(two == [-111, -222]) .and. all(back == a), "device memory")

    call weft_kernel_run(rows, [weft_array(a(:, 1:3:2)), weft_value(1), weft_array(two)], diag=diag)
    call require(index(weft_message(diag), "contiguous") > 0, "an array with gaps is refused")
    call weft_kernel_run(rows, [weft_section(weft_array(a), [1, 1], [2, 4]), weft_value(1), weft_array(two)], diag=diag)
    call require(index(weft_message(diag), "outside") > 0, "a section outside its array is refused")
    call weft_kernel_run(rows, [weft_array(a), weft_value(1), weft_array(three)], diag=diag)
    call require(diag%status == WEFT_ERR_ARGUMENT, "a wrong shape is refused")

    call weft_destroy(rows)
    call weft_options_define(options, "T", "c64")
    call weft_kernel_create(rows, context, source, "rows", options)
    call weft_kernel_verify(rows, [weft_array(z), weft_value((1, 2)), weft_array(sums)])
    call require(all(abs(sums - (1, 2) * sum(z, 2)) < 1e-6), "complex numbers")

    call weft_destroy(rows)
    call weft_destroy(options)
    call weft_destroy(source)
    call weft_destroy(context)

contains

    subroutine require(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (.not. holds) error stop "failed: " // what
    end subroutine
end program
