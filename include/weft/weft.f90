! Weft for Fortran 2018. A compiled module suits only one compiler, so build this file with your program, and link to
! libweft. The names and the rules are those of weft.h.
!
! An array keeps its subscripts: a(i,j) is the kernel's A[i-1,j-1]. Weft is told the column-major strides; nothing is
! copied. With reversed=.true., a(i,j) is A[j-1,i-1], which to the kernel is a dense array.
!
! A subroutine that fails sets `diag` if it is given, and otherwise prints the message and stops the program.
module weft
    use, intrinsic :: iso_c_binding
    implicit none
    private

    public :: weft_context_open, weft_program_load, weft_program_parse, weft_options_define, weft_options_dynamic, &
              weft_options_set, weft_options_schedule_file, weft_kernel_create, weft_kernel_run, &
              weft_kernel_synchronize, weft_kernel_verify, weft_kernel_tune, weft_destroy, weft_array, weft_section, &
              weft_device_array, weft_value, weft_memory_allocate, weft_memory_free, weft_memory_upload, &
              weft_memory_download, weft_message

    integer(c_int), parameter, public :: WEFT_OK = 0, WEFT_ERR_SOURCE = 1, WEFT_ERR_ARGUMENT = 2, &
        WEFT_ERR_SCHEDULE = 3, WEFT_ERR_DEVICE = 4, WEFT_ERR_MEMORY = 5, WEFT_ERR_BOUNDS = 6, WEFT_ERR_CHECK = 7, &
        WEFT_ERR_FILE = 8, WEFT_ERR_FORMAT = 9, WEFT_ERR_UNVERIFIED = 10, WEFT_ERR_INTERRUPTED = 11
    integer(c_int), parameter, public :: WEFT_BOOL = 0, WEFT_I8 = 1, WEFT_U8 = 2, WEFT_I16 = 3, WEFT_U16 = 4, &
        WEFT_I32 = 5, WEFT_U32 = 6, WEFT_I64 = 7, WEFT_U64 = 8, WEFT_F16 = 9, WEFT_BF16 = 10, WEFT_F32 = 11, &
        WEFT_F64 = 12, WEFT_F8E4M3 = 13, WEFT_F8E5M2 = 14, WEFT_C64 = 15, WEFT_C128 = 16
    integer(c_int), parameter, public :: WEFT_OPTION_MATH = 1, WEFT_OPTION_DETERMINISTIC = 2, &
        WEFT_OPTION_IGNORE_TUNED = 3, WEFT_OPTION_LANES = 5, WEFT_MATH_TF32 = 1, WEFT_MATH_SPLIT = 2, WEFT_MATH_FAST = 4

    integer(c_int), parameter :: max_rank = 8, strided = 1, real_value = 2, integer_value = 3, complex_value = 4
    integer(c_int), parameter :: not_contiguous = -1, bad_section = -2 ! Kinds of argument that a call refuses.

    type, public :: weft_context
        type(c_ptr) :: handle = c_null_ptr
    end type
    type, public :: weft_program
        type(c_ptr) :: handle = c_null_ptr
    end type
    type, public :: weft_options ! Ready for use as it is declared.
        type(c_ptr) :: handle = c_null_ptr
    end type
    type, public :: weft_kernel
        type(c_ptr) :: handle = c_null_ptr
    end type

    type, bind(c), public :: weft_diag
        integer(c_int) :: status = WEFT_OK, line = 0, column = 0
        character(kind=c_char) :: message(1024) ! weft_message gives it as a string.
    end type

    type, bind(c), public :: weft_argument
        integer(c_int) :: kind = strided, type = 0, rank = 0
        type(c_ptr) :: data = c_null_ptr
        integer(c_int64_t) :: dims(max_rank) = 0, strides(max_rank) = 0
        real(c_double) :: real = 0
        integer(c_int64_t) :: integer = 0
    end type

    type, bind(c) :: call_record
        integer(c_size_t) :: struct_bytes
        type(c_ptr) :: arguments
        integer(c_int) :: argument_count
        type(c_ptr) :: sizes = c_null_ptr, stream = c_null_ptr
    end type

    type, bind(c) :: tuning_record
        integer(c_size_t) :: struct_bytes
        real(c_double) :: budget_seconds
    end type

    interface weft_array
        module procedure array_f32, array_f64, array_c64, array_c128, array_i32, array_i64
    end interface
    interface weft_value
        module procedure value_f32, value_f64, value_c64, value_c128, value_i32, value_i64
    end interface
    interface weft_options_define
        module procedure define_text, define_i32, define_i64
    end interface
    interface weft_destroy
        module procedure destroy_context, destroy_program, destroy_options, destroy_kernel
    end interface

    abstract interface
        subroutine destroyer(handle) bind(c)
            import
            type(c_ptr), value :: handle
        end subroutine
        integer(c_int) function text_setter(options, text, diag) bind(c)
            import
            type(c_ptr), value :: options
            character(kind=c_char) :: text(*)
            type(weft_diag) :: diag
        end function
        integer(c_int) function copier(context, to, from, bytes, stream, diag) bind(c)
            import
            type(c_ptr), value :: context, to, from, stream
            integer(c_size_t), value :: bytes
            type(weft_diag) :: diag
        end function
    end interface

    procedure(destroyer), bind(c, name="weft_context_destroy") :: c_context_destroy
    procedure(destroyer), bind(c, name="weft_program_destroy") :: c_program_destroy
    procedure(destroyer), bind(c, name="weft_options_destroy") :: c_options_destroy
    procedure(destroyer), bind(c, name="weft_kernel_destroy") :: c_kernel_destroy
    procedure(text_setter), bind(c, name="weft_options_dynamic") :: c_options_dynamic
    procedure(text_setter), bind(c, name="weft_options_schedule_file") :: c_options_schedule_file
    procedure(copier), bind(c, name="weft_memory_upload") :: c_memory_upload
    procedure(copier), bind(c, name="weft_memory_download") :: c_memory_download

    interface
        integer(c_int) function c_type_bytes(type) bind(c, name="weft_type_bytes")
            import
            integer(c_int), value :: type
        end function
        integer(c_int) function c_context_open(target, threads, out, diag) bind(c, name="weft_context_open")
            import
            character(kind=c_char) :: target(*)
            integer(c_int), value :: threads
            type(c_ptr) :: out
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_program_load(path, out, diag) bind(c, name="weft_program_load")
            import
            character(kind=c_char) :: path(*)
            type(c_ptr) :: out
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_program_parse(name, text, bytes, out, diag) bind(c, name="weft_program_parse")
            import
            character(kind=c_char) :: name(*), text(*)
            integer(c_size_t), value :: bytes
            type(c_ptr) :: out
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_options_create(out, diag) bind(c, name="weft_options_create")
            import
            type(c_ptr) :: out
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_options_define(options, name, text, diag) bind(c, name="weft_options_define")
            import
            type(c_ptr), value :: options
            character(kind=c_char) :: name(*), text(*)
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_options_set(options, option, setting, diag) bind(c, name="weft_options_set")
            import
            type(c_ptr), value :: options
            integer(c_int), value :: option
            integer(c_int64_t), value :: setting
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_kernel_create(context, program, name, options, out, diag) &
            bind(c, name="weft_kernel_create")
            import
            type(c_ptr), value :: context, program, options
            character(kind=c_char) :: name(*)
            type(c_ptr) :: out
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_kernel_launch(kernel, call, diag) bind(c, name="weft_kernel_launch")
            import
            type(c_ptr), value :: kernel
            type(call_record) :: call
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_kernel_synchronize(kernel, stream, diag) bind(c, name="weft_kernel_synchronize")
            import
            type(c_ptr), value :: kernel, stream
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_kernel_verify(kernel, call, out, diag) bind(c, name="weft_kernel_verify")
            import
            type(c_ptr), value :: kernel, out
            type(call_record) :: call
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_kernel_tune(kernel, call, tuning, out, diag) bind(c, name="weft_kernel_tune")
            import
            type(c_ptr), value :: kernel, out
            type(call_record) :: call
            type(tuning_record) :: tuning
            type(weft_diag) :: diag
        end function
        integer(c_int) function c_memory_allocate(context, bytes, out, diag) bind(c, name="weft_memory_allocate")
            import
            type(c_ptr), value :: context
            integer(c_size_t), value :: bytes
            type(c_ptr) :: out
            type(weft_diag) :: diag
        end function
        subroutine c_memory_free(context, address) bind(c, name="weft_memory_free")
            import
            type(c_ptr), value :: context, address
        end subroutine
    end interface

contains

    ! ---- Errors ----

    function weft_message(diag) result(message)
        type(weft_diag), intent(in) :: diag
        character(:), allocatable :: message
        message = ""
        if (diag%status == WEFT_OK) return
        message = transfer(diag%message, repeat(" ", size(diag%message)))
        message = message(:index(message, c_null_char) - 1)
    end function

    subroutine report(status, found, diag)
        integer(c_int), intent(in) :: status
        type(weft_diag), intent(in) :: found
        type(weft_diag), intent(out), optional :: diag
        character(:), allocatable :: message
        if (status == WEFT_OK) return
        message = weft_message(found)
        if (.not. present(diag)) error stop message
        diag = found
    end subroutine

    integer(c_int) function refuse(message, found)
        character(*), intent(in) :: message
        type(weft_diag), intent(out) :: found
        refuse = WEFT_ERR_ARGUMENT
        found%status = refuse
        found%message(:len(message) + 1) = transfer(message // c_null_char, found%message)
    end function

    function c_text(text)
        character(*), intent(in) :: text
        character(len_trim(text) + 1, kind=c_char) :: c_text
        c_text = trim(text) // c_null_char
    end function

    type(c_ptr) function or_null(pointer)
        type(c_ptr), intent(in), optional :: pointer
        or_null = c_null_ptr
        if (present(pointer)) or_null = pointer
    end function

    ! ---- Handles ----

    subroutine weft_context_open(context, target, threads, diag)
        type(weft_context), intent(out) :: context
        character(*), intent(in) :: target
        integer, intent(in), optional :: threads
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        integer(c_int) :: count
        count = 0
        if (present(threads)) count = threads
        call report(c_context_open(c_text(target), count, context%handle, found), found, diag)
    end subroutine

    subroutine weft_program_load(program, path, diag)
        type(weft_program), intent(out) :: program
        character(*), intent(in) :: path
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        call report(c_program_load(c_text(path), program%handle, found), found, diag)
    end subroutine

    subroutine weft_program_parse(program, name, text, diag)
        type(weft_program), intent(out) :: program
        character(*), intent(in) :: name, text
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        call report(c_program_parse(c_text(name), text, len(text, c_size_t), program%handle, found), found, diag)
    end subroutine

    subroutine weft_kernel_create(kernel, context, program, name, options, diag)
        type(weft_kernel), intent(out) :: kernel
        type(weft_context), intent(in) :: context
        type(weft_program), intent(in) :: program
        character(*), intent(in) :: name
        type(weft_options), intent(in), optional :: options
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        type(c_ptr) :: bindings
        bindings = c_null_ptr
        if (present(options)) bindings = options%handle
        call report(c_kernel_create(context%handle, program%handle, c_text(name), bindings, kernel%handle, found), &
                    found, diag)
    end subroutine

    subroutine destroy_context(context)
        type(weft_context), intent(inout) :: context
        call c_context_destroy(context%handle)
        context = weft_context()
    end subroutine

    subroutine destroy_program(program)
        type(weft_program), intent(inout) :: program
        call c_program_destroy(program%handle)
        program = weft_program()
    end subroutine

    subroutine destroy_options(options)
        type(weft_options), intent(inout) :: options
        call c_options_destroy(options%handle)
        options = weft_options()
    end subroutine

    subroutine destroy_kernel(kernel)
        type(weft_kernel), intent(inout) :: kernel
        call c_kernel_destroy(kernel%handle)
        kernel = weft_kernel()
    end subroutine

    ! ---- Options ----

    logical function is_made(options, diag)
        type(weft_options), intent(inout) :: options
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        if (.not. c_associated(options%handle)) call report(c_options_create(options%handle, found), found, diag)
        is_made = c_associated(options%handle)
    end function

    subroutine define_text(options, name, value, diag)
        type(weft_options), intent(inout) :: options
        character(*), intent(in) :: name, value
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        if (is_made(options, diag)) &
            call report(c_options_define(options%handle, c_text(name), c_text(value), found), found, diag)
    end subroutine

    subroutine define_i64(options, name, value, diag)
        type(weft_options), intent(inout) :: options
        character(*), intent(in) :: name
        integer(c_int64_t), intent(in) :: value
        type(weft_diag), intent(out), optional :: diag
        character(20) :: digits
        write (digits, "(i0)") value
        call define_text(options, name, digits, diag)
    end subroutine

    subroutine define_i32(options, name, value, diag)
        type(weft_options), intent(inout) :: options
        character(*), intent(in) :: name
        integer(c_int32_t), intent(in) :: value
        type(weft_diag), intent(out), optional :: diag
        call define_i64(options, name, int(value, c_int64_t), diag)
    end subroutine

    subroutine weft_options_dynamic(options, name, diag)
        type(weft_options), intent(inout) :: options
        character(*), intent(in) :: name
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        if (is_made(options, diag)) call report(c_options_dynamic(options%handle, c_text(name), found), found, diag)
    end subroutine

    subroutine weft_options_schedule_file(options, path, diag)
        type(weft_options), intent(inout) :: options
        character(*), intent(in) :: path
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        if (is_made(options, diag)) &
            call report(c_options_schedule_file(options%handle, c_text(path), found), found, diag)
    end subroutine

    subroutine weft_options_set(options, option, value, diag)
        type(weft_options), intent(inout) :: options
        integer(c_int), intent(in) :: option, value
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        if (is_made(options, diag)) &
            call report(c_options_set(options%handle, option, int(value, c_int64_t), found), found, diag)
    end subroutine

    ! ---- Arguments ----

    ! A column-major array at an address of the device's, such as c_devloc gives. With no extents it is a scalar.
    type(weft_argument) function weft_device_array(address, type, extents, reversed) result(array)
        type(c_ptr), intent(in) :: address
        integer(c_int), intent(in) :: type
        integer(c_int64_t), intent(in) :: extents(:)
        logical, intent(in), optional :: reversed
        integer :: axis, rank
        rank = min(size(extents), max_rank)
        array = weft_argument(type=type, rank=size(extents), data=address)
        array%dims(:rank) = extents(:rank)
        array%strides(:rank) = [(product(extents(:axis - 1)), axis=1, rank)]
        if (.not. present(reversed)) return
        if (reversed) array%dims(:rank) = array%dims(rank:1:-1)
        if (reversed) array%strides(:rank) = array%strides(rank:1:-1)
    end function

    type(weft_argument) function host_array(a, type, reversed) result(array)
        type(*), intent(in), target :: a(..)
        integer(c_int), intent(in) :: type
        logical, intent(in), optional :: reversed
        array = weft_device_array(c_null_ptr, type, shape(a, c_int64_t), reversed)
        if (size(a, kind=c_int64_t) == 0) return
        if (is_contiguous(a)) then
            array%data = c_loc(a)
        else
            array%kind = not_contiguous
        end if
    end function

    ! The actual argument of these six is contiguous, and has the target attribute.
    type(weft_argument) function array_f32(a, reversed)
        real(c_float), intent(in), target :: a(..)
        logical, intent(in), optional :: reversed
        array_f32 = host_array(a, WEFT_F32, reversed)
    end function

    type(weft_argument) function array_f64(a, reversed)
        real(c_double), intent(in), target :: a(..)
        logical, intent(in), optional :: reversed
        array_f64 = host_array(a, WEFT_F64, reversed)
    end function

    type(weft_argument) function array_c64(a, reversed)
        complex(c_float_complex), intent(in), target :: a(..)
        logical, intent(in), optional :: reversed
        array_c64 = host_array(a, WEFT_C64, reversed)
    end function

    type(weft_argument) function array_c128(a, reversed)
        complex(c_double_complex), intent(in), target :: a(..)
        logical, intent(in), optional :: reversed
        array_c128 = host_array(a, WEFT_C128, reversed)
    end function

    type(weft_argument) function array_i32(a, reversed)
        integer(c_int32_t), intent(in), target :: a(..)
        logical, intent(in), optional :: reversed
        array_i32 = host_array(a, WEFT_I32, reversed)
    end function

    type(weft_argument) function array_i64(a, reversed)
        integer(c_int64_t), intent(in), target :: a(..)
        logical, intent(in), optional :: reversed
        array_i64 = host_array(a, WEFT_I64, reversed)
    end function

    ! The part from `first` to `last`, both included and counted from 1, along each of the kernel's axes.
    type(weft_argument) function weft_section(whole, first, last) result(part)
        type(weft_argument), intent(in) :: whole
        integer, intent(in) :: first(:), last(:)
        integer(c_intptr_t) :: offset
        part = whole
        if (whole%kind < 0) return
        part%kind = bad_section
        if (whole%kind /= strided .or. whole%rank > max_rank) return
        if (size(first) /= whole%rank .or. size(last) /= whole%rank) return
        if (any(first < 1) .or. any(last > whole%dims(:whole%rank))) return
        part%kind = strided
        part%dims(:whole%rank) = max(last - first + 1, 0)
        offset = sum((first - 1) * whole%strides(:whole%rank)) * c_type_bytes(whole%type)
        part%data = transfer(transfer(whole%data, offset) + offset, part%data)
    end function

    type(weft_argument) function value_f32(value)
        real(c_float), intent(in) :: value
        value_f32 = weft_argument(kind=real_value, real=real(value, c_double))
    end function

    type(weft_argument) function value_f64(value)
        real(c_double), intent(in) :: value
        value_f64 = weft_argument(kind=real_value, real=value)
    end function

    type(weft_argument) function value_c64(value)
        complex(c_float_complex), intent(in) :: value
        value_c64 = value_c128(cmplx(value, kind=c_double_complex))
    end function

    type(weft_argument) function value_c128(value) ! In weft.h the imaginary part shares the integer's place.
        complex(c_double_complex), intent(in) :: value
        value_c128 = weft_argument(kind=complex_value, real=real(value), integer=transfer(aimag(value), 0_c_int64_t))
    end function

    type(weft_argument) function value_i32(value)
        integer(c_int32_t), intent(in) :: value
        value_i32 = weft_argument(kind=integer_value, integer=int(value, c_int64_t))
    end function

    type(weft_argument) function value_i64(value)
        integer(c_int64_t), intent(in) :: value
        value_i64 = weft_argument(kind=integer_value, integer=value)
    end function

    ! ---- Calls ----

    integer(c_int) function make_call(arguments, stream, record, found) result(status)
        type(weft_argument), intent(in), target, contiguous :: arguments(:)
        type(c_ptr), intent(in), optional :: stream
        type(call_record), intent(out) :: record
        type(weft_diag), intent(out) :: found
        status = WEFT_OK
        record = call_record(c_sizeof(record), c_null_ptr, size(arguments), stream=or_null(stream))
        if (size(arguments) > 0) record%arguments = c_loc(arguments)
        if (any(arguments%kind == not_contiguous)) &
            status = refuse("weft_array takes a contiguous array; take a part of it with weft_section", found)
        if (any(arguments%kind == bad_section)) status = refuse("a weft_section lies outside its array", found)
    end function

    subroutine weft_kernel_run(kernel, arguments, stream, diag)
        type(weft_kernel), intent(in) :: kernel
        type(weft_argument), intent(in), target, contiguous :: arguments(:)
        type(c_ptr), intent(in), optional :: stream
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        type(call_record) :: record
        integer(c_int) :: status
        status = make_call(arguments, stream, record, found)
        if (status == WEFT_OK) status = c_kernel_launch(kernel%handle, record, found)
        call report(status, found, diag)
    end subroutine

    subroutine weft_kernel_verify(kernel, arguments, stream, diag)
        type(weft_kernel), intent(in) :: kernel
        type(weft_argument), intent(in), target, contiguous :: arguments(:)
        type(c_ptr), intent(in), optional :: stream
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        type(call_record) :: record
        integer(c_int) :: status
        status = make_call(arguments, stream, record, found)
        if (status == WEFT_OK) status = c_kernel_verify(kernel%handle, record, c_null_ptr, found)
        call report(status, found, diag)
    end subroutine

    subroutine weft_kernel_tune(kernel, arguments, budget_seconds, stream, diag)
        type(weft_kernel), intent(in) :: kernel
        type(weft_argument), intent(in), target, contiguous :: arguments(:)
        real, intent(in) :: budget_seconds
        type(c_ptr), intent(in), optional :: stream
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        type(call_record) :: record
        type(tuning_record) :: tuning
        integer(c_int) :: status
        tuning = tuning_record(c_sizeof(tuning), real(budget_seconds, c_double))
        status = make_call(arguments, stream, record, found)
        if (status == WEFT_OK) status = c_kernel_tune(kernel%handle, record, tuning, c_null_ptr, found)
        call report(status, found, diag)
    end subroutine

    subroutine weft_kernel_synchronize(kernel, stream, diag)
        type(weft_kernel), intent(in) :: kernel
        type(c_ptr), intent(in), optional :: stream
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        call report(c_kernel_synchronize(kernel%handle, or_null(stream), found), found, diag)
    end subroutine

    ! ---- Device memory ----

    subroutine weft_memory_allocate(context, bytes, address, diag)
        type(weft_context), intent(in) :: context
        integer(c_size_t), intent(in) :: bytes
        type(c_ptr), intent(out) :: address
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        call report(c_memory_allocate(context%handle, bytes, address, found), found, diag)
    end subroutine

    subroutine weft_memory_free(context, address)
        type(weft_context), intent(in) :: context
        type(c_ptr), intent(in) :: address
        call c_memory_free(context%handle, address)
    end subroutine

    subroutine weft_memory_upload(context, to, from_host, bytes, stream, diag)
        type(weft_context), intent(in) :: context
        type(c_ptr), intent(in) :: to, from_host
        integer(c_size_t), intent(in) :: bytes
        type(c_ptr), intent(in), optional :: stream
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        call report(c_memory_upload(context%handle, to, from_host, bytes, or_null(stream), found), found, diag)
    end subroutine

    subroutine weft_memory_download(context, to_host, from, bytes, stream, diag)
        type(weft_context), intent(in) :: context
        type(c_ptr), intent(in) :: to_host, from
        integer(c_size_t), intent(in) :: bytes
        type(c_ptr), intent(in), optional :: stream
        type(weft_diag), intent(out), optional :: diag
        type(weft_diag) :: found
        call report(c_memory_download(context%handle, to_host, from, bytes, or_null(stream), found), found, diag)
    end subroutine
end module
