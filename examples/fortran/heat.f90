! Heat diffusing in a plate with fixed edges. Weft updates the interior of a column-major grid, and plain Fortran
! checks the result.
!
!     gfortran $(pkg-config --variable=fortran_source weft) heat.f90 $(pkg-config --libs weft) -o heat && ./heat
program heat
    use, intrinsic :: iso_fortran_env, only: real64
    use weft
    implicit none

    integer, parameter :: nx = 41, ny = 23, steps = 50
    real(real64), parameter :: rx = 0.3_real64, ry = 0.1_real64
    character(*), parameter :: text = &
        "kernel diffuse(U: f64[NX,NY], rx: f64, ry: f64) -> (V: f64[NX-2,NY-2]) {" // new_line("") // &
        "  V[i,j] = U[i+1,j+1] + rx * (U[i,j+1] - 2 * U[i+1,j+1] + U[i+2,j+1]) +" // new_line("") // &
        "                        ry * (U[i+1,j] - 2 * U[i+1,j+1] + U[i+1,j+2])" // new_line("") // &
        "}"

    type(weft_context) :: context
    type(weft_program) :: source
    type(weft_options) :: options
    type(weft_kernel) :: diffuse
    real(real64), target :: u(nx, ny), v(nx, ny)
    real(real64) :: expected(nx, ny)
    integer :: step

    call weft_context_open(context, "cpu")
    call weft_program_parse(source, "heat.weft", text)
    call weft_options_define(options, "NX", nx)
    call weft_options_define(options, "NY", ny)
    call weft_kernel_create(diffuse, context, source, "diffuse", options)

    u = 0
    u(1, :) = 100
    u(:, ny) = 30
    v = u
    expected = u
    do step = 1, steps
        call weft_kernel_run(diffuse, [weft_array(u), weft_value(rx), weft_value(ry), &
                                       weft_section(weft_array(v), [2, 2], [nx - 1, ny - 1])])
        u = v
        call diffuse_in_fortran(expected)
    end do
    call weft_kernel_synchronize(diffuse)

    print "(a, f0.4, a, es8.1)", "mean temperature ", sum(u) / size(u), "; largest error", maxval(abs(u - expected))
    if (.not. all(abs(u - expected) < 1e-11_real64)) error stop "Weft and Fortran disagree"

    call weft_destroy(diffuse)
    call weft_destroy(options)
    call weft_destroy(source)
    call weft_destroy(context)

contains

    subroutine diffuse_in_fortran(grid)
        real(real64), intent(inout) :: grid(nx, ny)
        real(real64) :: old(nx, ny)
        integer :: i, j
        old = grid
        do concurrent (i=2:nx - 1, j=2:ny - 1)
            grid(i, j) = old(i, j) + rx * (old(i - 1, j) - 2 * old(i, j) + old(i + 1, j)) &
                         + ry * (old(i, j - 1) - 2 * old(i, j) + old(i, j + 1))
        end do
    end subroutine
end program
