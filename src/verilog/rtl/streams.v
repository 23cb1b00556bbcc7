// Holds an input's beat until the pipeline takes it.
module weft_input #(parameter WIDTH = 8) (
    input  wire             clk, reset,
    input  wire [WIDTH-1:0] tdata,
    input  wire             tvalid,
    output wire             tready,
    input  wire             take,
    output reg  [WIDTH-1:0] held,
    output reg              full
);
    assign tready = !full || take;
    always @(posedge clk) begin
        if (reset) full <= 1'b0;
        else if (tready) full <= tvalid;
        if (tready) held <= tdata;
    end
endmodule

// A skid buffer. Its spare register takes the beat that is under way when the output stalls.
module weft_output #(parameter WIDTH = 8) (
    input  wire             clk, reset,
    input  wire [WIDTH-1:0] beat,
    input  wire             give,
    output reg              blocked,
    output reg  [WIDTH-1:0] tdata,
    output reg              tvalid,
    input  wire             tready
);
    reg [WIDTH-1:0] spare;
    wire is_free = !tvalid || tready;
    always @(posedge clk) begin
        blocked <= !reset && !is_free && (blocked || give);
        tvalid <= !reset && (!is_free || blocked || give);
        if (!blocked) spare <= beat;
        if (is_free) tdata <= blocked ? spare : beat;
    end
endmodule

// Delays by LENGTH ticks. It never reads the word that it writes, so any block RAM serves.
module weft_line_buffer #(parameter WIDTH = 8, LENGTH = 16) (
    input  wire             clk, reset, enable,
    input  wire [WIDTH-1:0] in,
    output reg  [WIDTH-1:0] out
);
    localparam BITS = $clog2(LENGTH);
    localparam [31:0] LAST = LENGTH - 1;
    (* no_rw_check *) reg [WIDTH-1:0] words [0:LENGTH-1];
    reg [BITS-1:0] read_at, write_at;
    always @(posedge clk) begin
        if (reset || (enable && LENGTH != 1 << BITS && &(read_at | ~LAST[BITS-1:0]))) read_at <= {BITS{1'b0}};
        else if (enable) read_at <= read_at + 1'b1;
        if (enable) begin
            write_at <= read_at;
            words[write_at] <= in;
            out <= words[read_at];
        end
    end
endmodule
