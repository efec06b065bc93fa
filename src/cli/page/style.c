/* The style sheet. Marks take their colour from `--mark`, which a class on them or around them sets. */
#include "page/parts.h"

static const char frame[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--sheet:#fff;--ink:#1b2230;--dim:#5a6475;--line:#e0e3e9;"
    "--well:#f4f5f7;--accent:#1f62c9;--bound:#4b5566;--mono:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace}\n"
    "@media screen and (prefers-color-scheme:dark){:root{--page:#12151b;--sheet:#1b2029;--ink:#e5e8ee;--dim:#9ba5b5;"
    "--line:#333b49;--well:#242a35;--accent:#6fa8ff;--bound:#aab3c2}}\n"
    "*{box-sizing:border-box}\n"
    "html{scroll-padding-top:64px}\n"
    "body{margin:0;background:var(--page);color:var(--ink);font:15px/1.5 system-ui,'Liberation Sans',sans-serif;"
    "overflow-wrap:anywhere}\n"
    "header,nav>div,main,footer{max-width:1160px;margin:auto;padding:0 20px}\n"
    "header{padding-top:28px}\n"
    "h1{margin:0;font-size:28px;line-height:1.2}\n"
    "h2{margin:0 0 10px;font-size:20px}\n"
    "h3{margin:26px 0 8px;font-size:15px}\n"
    "h4{margin:14px 0 6px}\n"
    "p{margin:8px 0}p>span{display:inline-block}p>code{margin-left:4px}sup{line-height:0}\n"
    "a{color:var(--accent);text-decoration:none}a:hover{text-decoration:underline}\n"
    "small,h3 code,header p,footer,.comment{color:var(--dim);font-weight:400}\n"
    "h2 small{font-size:14px;margin-left:6px}h3 code{margin-left:8px}\n"
    "code,pre{font:13px/1.5 var(--mono)}\n"
    "pre{margin:0;padding:12px "
    "14px;border-radius:6px;background:var(--well);color:var(--ink);overflow-x:auto;tab-size:4}\n"
    ".statement{font-size:15px}.statement,.proof pre{white-space:pre-wrap}\n"
    "nav{position:sticky;top:0;z-index:1;background:var(--page)}\n"
    "nav>div{display:flex;flex-wrap:wrap;gap:6px;align-items:center;padding-block:10px}\n"
    "nav span{color:var(--dim);margin-right:4px}nav a{margin-left:auto}\n"
    "label{padding:3px 13px;border:1px solid var(--line);border-radius:16px;background:var(--sheet);cursor:pointer}\n"
    "label:has(:checked){background:var(--accent);border-color:var(--accent);color:var(--sheet)}\n"
    "label:has(:focus-visible){outline:2px solid var(--ink)}\n"
    "input{position:absolute;opacity:0;pointer-events:none}\n"
    "section{margin:4px 0 20px;padding:24px 28px;border:1px solid "
    "var(--line);border-radius:10px;background:var(--sheet)}\n"
    "footer{padding-block:12px 28px;font-size:14px}footer h2{font-size:15px}footer p{max-width:100ch}\n"
    "footer pre{background:var(--sheet)}\n"
    "details{margin-top:20px}summary{font-weight:700;cursor:pointer}\n"
    ".cards{display:grid;grid-template-columns:repeat(auto-fit,minmax(135px,1fr));gap:10px;margin-top:16px}\n"
    ".card{padding:10px 14px;border:1px solid var(--line);border-radius:8px}\n"
    ".card>*{display:block}.card b{font-size:23px;line-height:1.3}.card span{color:var(--dim);font-size:13px}\n"
    ".pair{display:grid;grid-template-columns:1fr 1fr;gap:0 32px}.pair>*{min-width:0}\n"
    ".uneven{grid-template-columns:3fr 2fr}\n";

static const char tables[] =
    ".scroll{overflow-x:auto}\n"
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 9px;border-bottom:1px solid var(--line);text-align:right;white-space:nowrap;font-weight:400}\n"
    "tr:first-child>*{color:var(--dim);font-size:13px}\n"
    "tr>:first-child{padding-left:0;text-align:left}.words{text-align:left;padding-left:20px}\n"
    ".nests{margin-top:18px}.nests tr:has(a):hover{background:var(--well)}\n"
    ".nests a,.arrays code,figure th code{display:inline-block;max-width:min(36ch,34vw);overflow:hidden;"
    "text-overflow:ellipsis;vertical-align:bottom}\n"
    ".bar{width:32%;min-width:70px;text-align:left}\n"
    ".bar i{display:inline-block;height:10px;background:var(--mark)}.pale{opacity:.45}\n";

static const char drawings[] =
    ".bound{--mark:var(--bound)}.best{--mark:#169a8c}.ours{--mark:var(--accent)}.yours{--mark:#dd7a10}"
    ".apart{--mark:#9460d6}\n"
    ".array-0{--mark:#d9553f}.array-1{--mark:#2f74d8}.array-2{--mark:#169a6c}.array-3{--mark:#9460d6}"
    ".array-4{--mark:#c48a0a}.array-5{--mark:#d1509a}\n"
    ".chart{display:block;width:100%;max-width:620px}\n"
    "text{fill:var(--dim);font-size:11.5px;text-anchor:middle}.end{text-anchor:end}.strong{fill:var(--ink)}\n"
    ".label path{stroke:var(--dim);stroke-width:.6}.start{text-anchor:start}\n"
    ".label text{fill:var(--ink);stroke:var(--sheet);stroke-width:3;paint-order:stroke}\n"
    ".chart path,polyline{fill:none}.grid{stroke:var(--line)}.frame{stroke:var(--dim)}\n"
    ".rule{stroke:var(--accent);stroke-dasharray:3 3}.roof{stroke:var(--bound);stroke-width:2}\n"
    ".impossible{fill:var(--bound);opacity:.1}polyline{stroke:var(--mark);stroke-width:1.8}\n"
    "circle{fill:var(--mark);r:2.4px;stroke:transparent;stroke-width:8}\n"
    ".large{r:5px;stroke:var(--sheet);stroke-width:1}\n"
    "circle.hollow{r:7px;fill:var(--sheet);stroke:var(--mark);stroke-width:1.5}\n"
    ".legend{color:var(--dim);font-size:13px;text-align:left}.legend span{display:inline-block;margin-right:14px}\n"
    ".legend span::before{content:'';display:inline-block;width:10px;height:10px;margin-right:5px;border-radius:50%;"
    "background:var(--mark)}\n"
    ".legend .hollow::before{background:none;box-shadow:inset 0 0 0 1.5px var(--mark)}\n"
    ".shades{--mark:var(--ink)}.shades span::before{border-radius:0}\n"
    ".shades .tile::before{opacity:.4}.shades .reached::before{background:var(--line)}\n"
    ".pictures{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(300px,100%),1fr));gap:12px}\n"
    "figure{display:flex;flex-direction:column;gap:6px;min-width:0;margin:0;padding:10px 14px;"
    "border:1px solid var(--line);border-radius:8px}\n"
    "figcaption{color:var(--dim);font-size:13px}figcaption code{color:var(--mark);font-size:15px;font-weight:700}\n"
    ".face{display:grid;grid-template:auto auto/auto auto;gap:2px 6px;margin:auto}\n"
    ".face code{color:var(--dim);overflow:hidden;white-space:nowrap;text-overflow:ellipsis}\n"
    ".face "
    "svg{grid-area:2/2}.across{grid-area:1/2;max-width:200px}.down{grid-area:2/"
    "1;max-width:8ch;text-align:right}\n"
    "figure svg{display:block;outline:1px solid var(--dim);shape-rendering:crispEdges}\n"
    "figure td svg{width:100%;min-width:40px;height:10px;outline-color:var(--line)}\n"
    "figure table{font-size:13px}figure th,figure td{padding:1px 0 1px 10px;border:0}\n"
    "figure td:nth-child(2){width:100%}figure th code{max-width:16ch}\n"
    "path.reached{fill:var(--line)}path.tile{fill:var(--mark);opacity:.4}path.held{fill:var(--mark)}\n";

static const char media[] =
    "@media screen{.nest+.nest{content-visibility:auto;contain-intrinsic-size:auto 1700px}}\n"
    "@media screen and (max-width:820px){.pair{grid-template-columns:1fr}.spare{display:none}}\n"
    "@media screen and (max-width:520px){header,nav>div,main,footer{padding-inline:10px}section{padding:16px 12px}"
    "text{font-size:14px}nav span{display:none}label{padding-inline:10px}pre{font-size:12px}.nests th,.nests "
    "td{padding-inline:4px}"
    ".nests{font-size:13px}}\n"
    "@media print{body,nav{background:none}nav{position:static}section{border:0;padding:0}.nest+.nest,#summary+.nest{"
    "break-before:page}figure,.pair,tr{break-inside:avoid}pre{white-space:pre-wrap}*{print-color-adjust:exact}}\n";

void page_style(const page *p)
{
    fprintf(p->out, "<style>\n%s%s%s%s", frame, tables, drawings, media);
    for (size_t l = 0; l < json_array_size(p->levels); l++)
        fprintf(p->out, "body:has(#level-%zu:checked) .at:not(.at-%zu){display:none}\n", l, l);
    fputs("</style>\n", p->out);
}
