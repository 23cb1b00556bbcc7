// a + b in 7 ticks. Like the other f32 units, it rounds to nearest even, and keeps subnormals.
module weft_f32_add (
    input  wire        clk, enable,
    input  wire [31:0] a, b,
    output reg  [31:0] y
);
    reg [30:0] larger1, smaller1;
    reg [23:0] larger2, smaller2, larger3;
    reg [4:0]  distance2, shift5;
    reg [26:0] aligned3;
    reg [27:0] sum4, limit4, sum5, sum6;
    reg [7:0]  exponent2, exponent3, exponent4, exponent5, exponent6;
    reg [5:1]  subtracts;
    reg [6:1]  sign;
    reg [6:2]  is_nan, is_infinite;

    wire        b_is_larger = b[30:0] > a[30:0];
    wire [7:0]  exponent1 = {larger1[30:24], larger1[23] || larger1[30:24] == 7'd0};
    wire [7:0]  distance1 = exponent1 - {smaller1[30:24], smaller1[23] || smaller1[30:24] == 7'd0};
    wire [26:0] shifted2;
    wire [4:0]  zeros4;
    wire        is_zero5 = sum5 == 28'd0;
    weft_shift_right #(27) align ({smaller2, 3'd0}, distance2, shifted2);
    // The limit stops the shift where the result would become subnormal.
    weft_leading_zeros #(5) count ({sum4 | limit4, 4'd0}, zeros4);

    always @(posedge clk) if (enable) begin
        larger1 <= b_is_larger ? b[30:0] : a[30:0];
        smaller1 <= b_is_larger ? a[30:0] : b[30:0];

        larger2 <= {|larger1[30:23], larger1[22:0]};
        smaller2 <= {|smaller1[30:23], smaller1[22:0]};
        distance2 <= |distance1[7:5] ? 5'd31 : distance1[4:0];

        larger3 <= larger2;
        aligned3 <= shifted2;

        sum4 <= {1'b0, larger3, 3'd0} + ({1'b0, aligned3} ^ {28{subtracts[3]}}) + {27'd0, subtracts[3]};
        limit4 <= 28'h8000000 >> exponent3;

        sum5 <= sum4;
        shift5 <= zeros4;

        sum6 <= sum5 << shift5;
        exponent6 <= is_zero5 ? 8'd0 : exponent5 - {3'd0, shift5};

        // The leading one adds itself to the exponent, and so does a carry out of the fraction.
        y <= is_infinite[6] ? {sign[6] && !is_nan[6], 8'hff, is_nan[6], 22'd0}
           : {sign[6], {exponent6, 23'd0} + {7'd0, sum6[27:4]} + {30'd0, sum6[3] && (sum6[4] || |sum6[2:0])}};

        {exponent5, exponent4, exponent3, exponent2} <= {exponent4, exponent3, exponent2, exponent1};
        subtracts <= {subtracts[4:1], a[31] != b[31]};
        sign <= {sign[5] && !(is_zero5 && subtracts[5] && !is_infinite[5]), sign[4:1], b_is_larger ? b[31] : a[31]};
        is_nan <= {is_nan[5:2], &larger1[30:23] && (|larger1[22:0] || (subtracts[1] && &smaller1[30:23]))};
        is_infinite <= {is_infinite[5] || (exponent5 == 8'd254 && sum5[27]), is_infinite[4:2], &larger1[30:23]};
    end
endmodule

// a * b in 8 ticks.
module weft_f32_mul (
    input  wire        clk, enable,
    input  wire [31:0] a, b,
    output wire [31:0] y
);
    reg [23:0] a1, b1;
    reg [33:0] low2;
    reg [23:0] cross_a2, cross_b2;
    reg [13:0] high2;
    reg [47:0] product3;
    reg [9:0]  exponent1, exponent2, exponent3, exponent4, exponent5;
    reg [5:1]  sign, is_nan, is_infinite;

    wire [25:0] digits5;
    wire [5:0]  zeros5;
    wire        has_top = &a[30:23] || &b[30:23];
    weft_normalize #(48, 6) normalize (clk, enable, product3, digits5, zeros5);
    weft_f32_pack pack (clk, enable, sign[5], is_nan[5], is_infinite[5], exponent5 - {4'd0, zeros5}, digits5, y);

    always @(posedge clk) if (enable) begin
        a1 <= {|a[30:23], a[22:0]};
        b1 <= {|b[30:23], b[22:0]};
        exponent1 <= {2'd0, a[30:24], a[23] || a[30:24] == 7'd0} + {2'd0, b[30:24], b[23] || b[30:24] == 7'd0};

        // Each part fits one multiplier of any FPGA.
        low2 <= {17'd0, a1[16:0]} * {17'd0, b1[16:0]};
        cross_a2 <= {17'd0, a1[23:17]} * {7'd0, b1[16:0]};
        cross_b2 <= {7'd0, a1[16:0]} * {17'd0, b1[23:17]};
        high2 <= {7'd0, a1[23:17]} * {7'd0, b1[23:17]};

        product3 <= {{high2, low2[33:17]} + {7'd0, cross_a2} + {7'd0, cross_b2}, low2[16:0]};

        {exponent5, exponent4, exponent3, exponent2} <= {exponent4, exponent3, exponent2, exponent1 - 10'd127};
        sign <= {sign[4:1], a[31] != b[31]};
        is_infinite <= {is_infinite[4:1], has_top};
        is_nan <= {is_nan[4:1], (&a[30:23] && |a[22:0]) || (&b[30:23] && |b[22:0])
                                || (has_top && (a[30:0] == 31'd0 || b[30:0] == 31'd0))};
    end
endmodule

// a / b in 34 ticks, by restoring division.
module weft_f32_div (
    input  wire        clk, enable,
    input  wire [31:0] a, b,
    output wire [31:0] y
);
    wire [25:0] a2, b2;
    wire [4:0]  zeros_a2, zeros_b2;
    weft_normalize #(24, 5) normalize_a (clk, enable, {|a[30:23], a[22:0]}, a2, zeros_a2);
    weft_normalize #(24, 5) normalize_b (clk, enable, {|b[30:23], b[22:0]}, b2, zeros_b2);

    wire a_is_top = &a[30:23], b_is_top = &b[30:23], a_is_zero = a[30:0] == 31'd0, b_is_zero = b[30:0] == 31'd0;
    reg [9:0]  exponent1, exponent2, exponent31;
    reg [25:0] digits31;
    reg [31:1] sign, is_nan, is_infinite, is_zero;

    genvar k;
    generate for (k = 0; k < 28; k = k + 1) begin : step
        reg [24:0] rest;
        reg [23:0] divisor;
        reg [26:0] quotient;
        reg [9:0]  exponent;
        if (k == 0) begin : first
            always @(posedge clk) if (enable) begin
                rest <= {1'b0, a2[25:2]};
                divisor <= b2[25:2];
                quotient <= 27'd0;
                exponent <= exponent2 - {5'd0, zeros_a2} + {5'd0, zeros_b2};
            end
        end else begin : later
            wire [25:0] less = {1'b0, step[k-1].rest} - {2'd0, step[k-1].divisor};
            always @(posedge clk) if (enable) begin
                rest <= {less[25] ? step[k-1].rest[23:0] : less[23:0], 1'b0};
                divisor <= step[k-1].divisor;
                quotient <= {step[k-1].quotient[25:0], !less[25]};
                exponent <= step[k-1].exponent;
            end
        end
    end endgenerate

    wire [26:0] quotient30 = step[27].quotient;
    wire        is_inexact30 = step[27].rest != 25'd0;
    weft_f32_pack pack (clk, enable, sign[31], is_nan[31], is_infinite[31], exponent31, digits31, y);

    always @(posedge clk) if (enable) begin
        exponent1 <= {2'd0, a[30:24], a[23] || a[30:24] == 7'd0} - {2'd0, b[30:24], b[23] || b[30:24] == 7'd0};
        exponent2 <= exponent1 + 10'd125;
        exponent31 <= step[27].exponent + {9'd0, quotient30[26]};
        digits31 <= is_zero[30] ? 26'd0
                  : quotient30[26] ? {quotient30[26:2], |quotient30[1:0] || is_inexact30}
                                   : {quotient30[25:1], quotient30[0] || is_inexact30};
        sign <= {sign[30:1], a[31] != b[31]};
        is_zero <= {is_zero[30:1], a_is_zero || b_is_top};
        is_infinite <= {is_infinite[30:1], a_is_top || b_is_zero || (b_is_top && |b[22:0])};
        is_nan <= {is_nan[30:1], (a_is_top && (|a[22:0] || b_is_top)) || (b_is_top && |b[22:0])
                                 || (a_is_zero && b_is_zero)};
    end
endmodule

// Rounds to a whole number in 2 ticks: down, up, or to nearest even, for a MODE of 0, 1 or 2.
module weft_f32_round #(parameter MODE = 0) (
    input  wire        clk, enable,
    input  wire [31:0] a,
    output reg  [31:0] y
);
    reg [31:0] a1;
    reg [22:0] fraction1; // The bits to clear.
    wire        grows = MODE == 0 ? a1[31] : !a1[31];
    wire        is_odd = |(a1[23:0] & {fraction1, 1'b1} & ~{1'b0, fraction1});
    wire [22:0] nudge = MODE == 2 ? fraction1 >> 1 : grows ? fraction1 : 23'd0;
    wire [30:0] nudged = a1[30:0] + {8'd0, nudge} + {30'd0, MODE == 2 && is_odd && fraction1[0]};
    wire        becomes_one = MODE == 2 ? a1[30:23] == 8'd126 && |a1[22:0] : grows && |a1[30:0];
    always @(posedge clk) if (enable) begin
        a1 <= a;
        fraction1 <= 23'h7fffff >> (a[30:23] - 8'd127);
        y <= {a1[31], a1[30:23] >= 8'd127 ? nudged & ~{8'd0, fraction1} : becomes_one ? 31'h3f800000 : 31'd0};
    end
endmodule

// An integer as an f32, in 4 ticks.
module weft_f32_from_int #(parameter WIDTH = 32, SIGNED = 1) (
    input  wire             clk, enable,
    input  wire [WIDTH-1:0] a,
    output reg  [31:0]      y
);
    localparam BITS = $clog2(WIDTH + 2);
    localparam [31:0] EXPONENT = 125 + WIDTH;
    reg [WIDTH-1:0] size1;
    reg [3:1]       sign;
    wire            is_negative = SIGNED != 0 && a[WIDTH-1];
    wire [25:0]     digits3;
    wire [BITS-1:0] zeros3;
    wire [7:0]      exponent3 = digits3[25] ? EXPONENT[7:0] - {{8-BITS{1'b0}}, zeros3} : 8'd0;
    weft_normalize #(WIDTH, BITS) normalize (clk, enable, size1, digits3, zeros3);
    always @(posedge clk) if (enable) begin
        size1 <= is_negative ? -a : a;
        sign <= {sign[2:1], is_negative};
        y <= {sign[3], {exponent3, 23'd0} + {7'd0, digits3[25:2]} + {30'd0, digits3[1] && (digits3[2] || digits3[0])}};
    end
endmodule

// An f32 as an integer, in 2 ticks. It truncates and saturates, and NaN gives 0.
module weft_f32_to_int #(parameter WIDTH = 32, SIGNED = 1) (
    input  wire             clk, enable,
    input  wire [31:0]      a,
    output reg  [WIDTH-1:0] y
);
    localparam [31:0] TOP = 126 + WIDTH, TOO_LARGE = 127 + WIDTH - SIGNED;
    localparam [WIDTH-1:0] HIGHEST = {SIGNED == 0, {WIDTH-1{1'b1}}};
    wire [WIDTH+23:0] digits = {1'b1, a[22:0], {WIDTH{1'b0}}};
    reg  [WIDTH-1:0]  size1;
    reg               sign1, is_zero1, saturates1;
    always @(posedge clk) if (enable) begin
        size1 <= digits[WIDTH+23:24] >> (TOP[7:0] - a[30:23]);
        sign1 <= a[31];
        is_zero1 <= (&a[30:23] && |a[22:0]) || (a[31] && SIGNED == 0);
        saturates1 <= a[30:23] >= TOO_LARGE[7:0];
        y <= is_zero1 ? {WIDTH{1'b0}} : saturates1 ? (sign1 ? ~HIGHEST : HIGHEST) : sign1 ? -size1 : size1;
    end
endmodule

// Compares in 1 tick: a < b, a <= b or a == b, for a MODE of 0, 1 or 2.
module weft_f32_compare #(parameter MODE = 0) (
    input  wire        clk, enable,
    input  wire [31:0] a, b,
    output reg         y
);
    wire is_nan = (&a[30:23] && |a[22:0]) || (&b[30:23] && |b[22:0]);
    wire is_equal = a == b || (a[30:0] == 31'd0 && b[30:0] == 31'd0);
    wire is_less = a[31] != b[31] ? a[31] : a[31] != (a[30:0] < b[30:0]);
    always @(posedge clk) if (enable) y <= !is_nan && (is_equal ? MODE != 0 : is_less && MODE != 2);
endmodule

// The lesser, or with a MODE of 1 the greater, in 1 tick. NaN passes on.
module weft_f32_extreme #(parameter MODE = 0) (
    input  wire        clk, enable,
    input  wire [31:0] a, b,
    output reg  [31:0] y
);
    wire is_less = a[31] != b[31] ? a[31] : a[31] != (a[30:0] < b[30:0]);
    wire takes_a = (&a[30:23] && |a[22:0]) || (is_less == (MODE == 0) && !(&b[30:23] && |b[22:0]));
    always @(posedge clk) if (enable) y <= takes_a ? a : b;
endmodule

// Rounds in 3 ticks. The exponent is signed, and one less than the field of a normal result. The digits are 0, or are
// a leading one, the fraction, a guard bit and a sticky bit.
module weft_f32_pack (
    input  wire        clk, enable, sign, is_nan, is_infinite,
    input  wire [9:0]  exponent,
    input  wire [25:0] digits,
    output reg  [31:0] y
);
    reg [9:0]  exponent1;
    reg [7:0]  exponent2;
    reg [4:0]  distance1;
    reg [25:0] digits1, digits2;
    reg        sign1, sign2, is_nan1, is_nan2, is_infinite1, is_infinite2;
    wire [25:0] shifted1;
    weft_shift_right #(26) denormalize (digits1, distance1, shifted1);
    always @(posedge clk) if (enable) begin
        exponent1 <= exponent;
        distance1 <= !exponent[9] ? 5'd0 : &exponent[8:5] && |exponent[4:0] ? -exponent[4:0] : 5'd31;
        digits1 <= digits;

        exponent2 <= exponent1[9] || !digits1[25] ? 8'd0 : exponent1[7:0];
        digits2 <= shifted1;
        is_infinite2 <= is_infinite1 || (digits1[25] && !exponent1[9] && exponent1[8:0] >= 9'd254);

        y <= is_infinite2 ? {sign2 && !is_nan2, 8'hff, is_nan2, 22'd0}
           : {sign2, {exponent2, 23'd0} + {7'd0, digits2[25:2]} + {30'd0, digits2[1] && (digits2[2] || digits2[0])}};

        {sign2, sign1, is_nan2, is_nan1, is_infinite1} <= {sign1, sign, is_nan1, is_nan, is_infinite};
    end
endmodule

// Shifts the leading one to the top, in 2 ticks. The last digit is sticky.
module weft_normalize #(parameter WIDTH = 48, BITS = 6) (
    input  wire             clk, enable,
    input  wire [WIDTH-1:0] value,
    output reg  [25:0]      digits,
    output reg  [BITS-1:0]  zeros
);
    reg  [WIDTH-1:0]  value1;
    reg  [BITS-1:0]   zeros1;
    wire [BITS-1:0]   counted;
    wire [WIDTH+25:0] shifted1 = {value1 << zeros1, 26'd0};
    weft_leading_zeros #(BITS) count ({value, {(1 << BITS) - WIDTH{1'b0}}}, counted);
    always @(posedge clk) if (enable) begin
        value1 <= value;
        zeros1 <= counted;
        digits <= {shifted1[WIDTH+25:WIDTH+1], |shifted1[WIDTH:0]};
        zeros <= zeros1;
    end
endmodule

// What is shifted out makes the last bit sticky.
module weft_shift_right #(parameter WIDTH = 27) (
    input  wire [WIDTH-1:0] value,
    input  wire [4:0]       distance,
    output wire [WIDTH-1:0] shifted
);
    assign shifted = value >> distance | {{WIDTH-1{1'b0}}, |(value & ~({WIDTH{1'b1}} << distance))};
endmodule

// Counts by halving. A value of 0 counts as 1.
module weft_leading_zeros #(parameter BITS = 5) (
    input  wire [(1 << BITS)-1:0] value,
    output wire [BITS-1:0]        zeros
);
    genvar k;
    generate for (k = 0; k < BITS; k = k + 1) begin : level
        localparam HALF = 1 << (BITS - 1 - k);
        wire [2*HALF-1:0] both;
        wire              is_empty = both[2*HALF-1:HALF] == {HALF{1'b0}};
        wire [HALF-1:0]   half = is_empty ? both[HALF-1:0] : both[2*HALF-1:HALF];
        assign zeros[BITS-1-k] = is_empty;
        if (k == 0) begin : first
            assign both = value;
        end else begin : later
            assign both = level[k-1].half;
        end
    end endgenerate
endmodule
