// Sends an input's beats, frame after frame. Odd frames have every bit inverted, so that one frame's values show if they
// leak into the next.
module weft_tb_source #(parameter WIDTH = 8, BEATS = 1, FILE = "") (
    input  wire             clk, reset, stalls,
    input  wire [31:0]      frames,
    output reg  [WIDTH-1:0] tdata,
    output reg              tvalid,
    input  wire             tready,
    output reg  [31:0]      frame
);
    reg [WIDTH-1:0] beats [0:BEATS-1];
    reg [WIDTH+31:0] noise;
    integer at, beat, k;
    wire is_idle;
    weft_tb_staller staller (clk, stalls, is_idle);
    initial begin
        if ($test$plusargs("files")) begin
            $readmemh(FILE, beats);
        end else begin
            for (beat = 0; beat < BEATS; beat = beat + 1) begin
                for (k = 0; k < WIDTH; k = k + 32) noise[k +: 32] = $random;
                beats[beat] = noise[WIDTH-1:0];
            end
        end
    end
    always @(posedge clk) begin
        if (reset) begin
            tvalid <= 1'b0;
            at <= 0;
            frame <= 0;
        end else if (!tvalid || tready) begin
            tvalid <= frame < frames && !is_idle;
            if (frame < frames && !is_idle) begin
                tdata <= frame[0] ? ~beats[at] : beats[at];
                at <= at == BEATS - 1 ? 0 : at + 1;
                if (at == BEATS - 1) frame <= frame + 1;
            end else begin
                tdata <= ~tdata;
            end
        end
    end
endmodule

// Takes an output's beats, and checks the protocol, the timing, and that each frame equals the one before last.
module weft_tb_sink #(parameter WIDTH = 8, BEATS = 1, ROW_BEATS = 1, KEPT_BYTES = 1, FILE = "",
                      parameter [63:0] FIRST_CLOCK = 0, PERIOD = 1) (
    input  wire               clk, reset, stalls,
    input  wire [63:0]        clock,
    input  wire [31:0]        frames,
    input  wire [WIDTH-1:0]   tdata,
    input  wire [WIDTH/8-1:0] tkeep,
    input  wire               tlast, tvalid,
    output reg                tready,
    output reg  [31:0]        frame
);
    reg [WIDTH-1:0] even [0:BEATS-1], odd [0:BEATS-1];
    reg [WIDTH-1:0] offered;
    reg was_stalled = 1'b0;
    integer at, file = 0;
    wire is_busy;
    wire [WIDTH/8-1:0] kept = (at + 1) % ROW_BEATS == 0 ? ~({WIDTH/8{1'b1}} << KEPT_BYTES) : {WIDTH/8{1'b1}};
    weft_tb_staller staller (clk, stalls, is_busy);

    initial if ($test$plusargs("files")) file = $fopen(FILE, "w");

    task check(input holds, input [8*48-1:0] what);
        if (holds !== 1'b1) $fatal(1, "FAILED: %m: %0s, at beat %0d of frame %0d", what, at, frame);
    endtask

    always @(posedge clk) begin
        tready <= !is_busy;
        was_stalled <= !reset && tvalid && !tready;
        offered <= tdata;
        if (was_stalled) check(tvalid && tdata === offered, "a beat changed before it was taken");
        if (reset) begin
            at <= 0;
            frame <= 0;
        end else if (tvalid !== 1'b0 && tready && frame < frames) begin
            check(tvalid && ^tdata !== 1'bx, "a bit is unknown");
            check(tlast == (at == BEATS - 1) && tkeep == kept, "tlast or tkeep is wrong");
            if (at == 0 && !stalls) check(clock == FIRST_CLOCK + PERIOD * frame, "the latency or the rate is wrong");
            if (frame == 0) even[at] = tdata;
            else if (frame == 1) odd[at] = tdata;
            else check(tdata === (frame[0] ? odd[at] : even[at]), "the values depend on stalls or on other frames");
            at <= tlast ? 0 : at + 1;
            if (tlast) frame <= frame + 1;
            if (frame == 0 && file != 0) $fdisplay(file, "%h", tdata);
        end
    end
endmodule

// Stalls at random: seldom, often or not at all, and now and then for long enough to drain a short pipeline.
module weft_tb_staller (
    input  wire clk, enable,
    output reg  stalls
);
    reg [31:0] noise, mood = 0;
    initial stalls = 1'b0;
    always @(posedge clk) if (enable) begin
        noise = $random;
        if (noise[5:0] == 6'd0) mood = $random;
        stalls <= noise[10:8] < mood[2:0] || mood[7:3] == 5'd1;
    end
endmodule
