// The server gives uPlot's own module at this path.
import uPlot from 'uplot';

export default uPlot;
