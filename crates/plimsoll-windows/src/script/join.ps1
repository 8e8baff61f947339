<#
.SYNOPSIS
Joins this Windows Server to a kubeadm cluster. THIS SCRIPT HAS NOT BEEN RUN ON WINDOWS.

.DESCRIPTION
Written by `plimsoll windows script`. It has been tested only under PowerShell 7 on Linux, with the Windows commands
mocked. Read it, run it with -WhatIf, and try it first on a host that you can throw away.

It can be run again, and then does only what is left. If the Containers feature needs it, it RESTARTS THE HOST and
carries on by itself. Its log is plimsoll\join.log under Program Files.

Exit status: 0 when the node is Ready, 1 on a failure, 3010 when a restart is due.

.PARAMETER Token
From `kubeadm token create`. A host that has joined needs none.
.PARAMETER ApiServer
HOST:PORT.
.PARAMETER CaCertHash
sha256:HEX, from `kubeadm token create --print-join-command`.
.PARAMETER NodeName
By default the host's name, in lower case.
.PARAMETER Taint
KEY=VALUE:EFFECT, for the node to register with.
.PARAMETER OpenSsh
Also sets up the SSH server, with PowerShell as its login shell.
.PARAMETER Mirror
A URL under which the files are, by their names, in place of the internet.
.PARAMETER Files
A folder that has the files, in place of the internet.
.PARAMETER SaveTo
Only downloads the files and their checksums to this folder, for -Files or -Mirror.
.PARAMETER Proxy
The URL of an HTTP proxy, for the downloads and for containerd's image pulls.
.PARAMETER Sha256
File names and their digests, in place of the checksum files that come with them.
.PARAMETER NoRestart
Leaves the restart to you. The script still carries on after it.
.PARAMETER Resume
For the scheduled task that runs after the restart.

.EXAMPLE
.\join.ps1 -Token TOKEN
#>
#Requires -Version 5.1
#Requires -RunAsAdministrator
[CmdletBinding(SupportsShouldProcess = $true, PositionalBinding = $false)]
param(
    [string] $Token = '',
    [string] $ApiServer = '@@ApiServer@@',
    [string[]] $CaCertHash = '@@CaCertHash@@',
    [string] $NodeName = '@@NodeName@@',
    [string[]] $Taint = '@@Taint@@',
    [switch] $OpenSsh = '@@OpenSsh@@',
    [string] $Mirror = '@@Mirror@@',
    [string] $Files = '@@Files@@',
    [string] $SaveTo = '',
    [string] $Proxy = '@@Proxy@@',
    [hashtable] $Sha256 = @{},
    [switch] $NoRestart,
    [switch] $Resume
)

Set-StrictMode -Version 3
$ErrorActionPreference = 'Stop'
# The progress bar makes a download many times slower in Windows PowerShell.
$ProgressPreference = 'SilentlyContinue'

[string] $WindowsServer = '@@WindowsServer@@'
[version] $WindowsBuild = '@@WindowsBuild@@'
[version] $Kubernetes = '@@Kubernetes@@'
[version] $Containerd = '@@Containerd@@'
[string] $SandboxImage = '@@SandboxImage@@'
[string] $Network = '@@Network@@'

[string] $CriSocket = 'npipe:////./pipe/containerd-containerd'
[string] $TaskName = 'plimsoll-join'
[string] $PowerShellExe = Join-Path $env:SystemRoot 'System32\WindowsPowerShell\v1.0\powershell.exe'
[string] $State = Join-Path $env:ProgramFiles 'plimsoll'
[string] $ContainerdHome = Join-Path $env:ProgramFiles 'containerd'
[string] $Cache = Join-Path $State "kubernetes-$Kubernetes"
[string] $LogFile = Join-Path $State 'join.log'
[string] $ResumeFile = Join-Path $State 'resume.xml'
[string] $KubeHome = Join-Path $env:SystemDrive 'k'
[string] $KubeEtc = Join-Path $env:SystemDrive 'etc\kubernetes'
[string] $KubeletConf = Join-Path $KubeEtc 'kubelet.conf'
[string] $KubeletLog = Join-Path $env:SystemDrive 'var\log\kubelet\kubelet.err.log'
[string] $ContainerdArchive = "containerd-$Containerd-windows-amd64.tar.gz"
[string] $CrictlRelease = "v1.$($Kubernetes.Minor).0"
[string] $CrictlArchive = "crictl-$CrictlRelease-windows-amd64.tar.gz"
[string] $NssmArchive = 'nssm-2.24.zip'
[string] $Step = 'Start'
[bool] $IsLogging = $false

# ---- Helpers

function Write-Line([string] $Text) {
    $Text = $Text -creplace '\b([a-z0-9]{6})\.[a-z0-9]{16}\b', '$1.[hidden]'
    Write-Host $Text
    if ($IsLogging) { Add-Content -LiteralPath $LogFile -Value "$(Get-Date -Format s) $Text" -Encoding UTF8 }
}

# Gives what the program printed on stdout, or throws with all that it printed.
function Invoke-Program([string] $Program, [string[]] $Arguments) {
    $command = Get-Command -Name $Program
    # Windows PowerShell would take any line on stderr for a failure.
    $ErrorActionPreference = 'Continue'
    $global:LASTEXITCODE = -1
    $lines = @(& $command @Arguments 2>&1)
    if ($global:LASTEXITCODE -ne 0) {
        $output = $lines -join "`n" -replace "`0"
        throw "$(Split-Path -Leaf $Program) $($Arguments[0]) failed with status ${global:LASTEXITCODE}: $output"
    }
    @($lines | Where-Object { $_ -isnot [Management.Automation.ErrorRecord] }) -join "`n"
}

# Tries the action every five seconds until it stops throwing.
function Wait-Until([int] $Tries, [scriptblock] $Action) {
    while ($true) {
        try { return & $Action } catch { if (--$Tries -le 0) { throw } }
        Start-Sleep -Seconds 5
    }
}

function New-Folder([string] $Path) {
    $null = [IO.Directory]::CreateDirectory($Path)
}

# For SYSTEM and the Administrators alone. They are named by SID, as their names are translated.
function New-PrivateFolder([string] $Path) {
    New-Folder $Path
    $null = Invoke-Program 'icacls.exe' @($Path, '/inheritance:r', '/grant:r', '*S-1-5-18:(OI)(CI)F', '*S-1-5-32-544:(OI)(CI)F')
}

function Remove-IfPresent([string[]] $Paths) {
    $Paths | Where-Object { Test-Path -LiteralPath $_ } | ForEach-Object { Remove-Item -LiteralPath $_ -Recurse -Force }
}

# Writes UTF-8 without a byte order mark, and says whether the file has changed.
function Update-File([string] $Path, [string] $Text) {
    if ((Test-Path -LiteralPath $Path) -and [IO.File]::ReadAllText($Path) -ceq $Text) { return $false }
    [IO.File]::WriteAllText($Path, $Text)
    $true
}

function Get-Digest([string] $Path) {
    if (Test-Path -LiteralPath $Path) { (Get-FileHash -LiteralPath $Path -Algorithm SHA256).Hash.ToLowerInvariant() }
}

function Move-Aside([string] $Path) {
    if (Test-Path -LiteralPath $Path) { Move-Item -LiteralPath $Path -Destination "$Path.$(Get-Date -Format yyyyMMddHHmmssfff).old" }
}

function Install-File([string] $From, [string] $To) {
    if ((Get-Digest $From) -eq (Get-Digest $To)) { return }
    Copy-Item -LiteralPath $From -Destination "$To.new" -Force
    Unblock-File -LiteralPath "$To.new"
    # A program that is running, such as a pod's shim, can be renamed but not overwritten.
    Move-Aside $To
    Move-Item -LiteralPath "$To.new" -Destination $To
}

# Gives the folder that it has unpacked into.
function Expand-Download([string] $Name) {
    $folder = Join-Path $Cache 'unpacked'
    Remove-IfPresent $folder
    New-Folder $folder
    $null = Invoke-Program 'tar.exe' @('-xf', (Join-Path $Cache $Name), '-C', $folder)
    $folder
}

function Add-ToPath([string] $Folder) {
    $key = 'HKLM:\SYSTEM\CurrentControlSet\Control\Session Manager\Environment'
    $path = (Get-Item -LiteralPath $key).GetValue('Path', '', 'DoNotExpandEnvironmentNames')
    if ($path -split ';' -notcontains $Folder) {
        $null = New-ItemProperty -LiteralPath $key -Name Path -Value "$($path.TrimEnd(';'));$Folder" -PropertyType ExpandString -Force
    }
    $env:PATH += [IO.Path]::PathSeparator + $Folder
}

function Open-Port([string] $Rule, [string] $Protocol, [int] $Port) {
    if (Get-NetFirewallRule -Name $Rule -ErrorAction SilentlyContinue) { return }
    $null = New-NetFirewallRule -Name $Rule -DisplayName $Rule -Direction Inbound -Action Allow -Protocol $Protocol -LocalPort $Port
}

# Gives nothing for a service that does not exist.
function Get-Status([string] $Service) {
    Get-Service -Name $Service -ErrorAction SilentlyContinue | ForEach-Object { "$($_.Status)" }
}

function Start-IfStopped([string] $Service) {
    if ((Get-Status $Service) -ne 'Running') { Start-Service -Name $Service }
}

function Test-OtherKubelet {
    $kubelet = Join-Path $KubeHome 'kubelet.exe'
    (Test-Path -LiteralPath $kubelet) -and (Invoke-Program $kubelet '--version') -split '\s+' -notcontains "v$Kubernetes"
}

function Get-KubeletComplaint {
    if (Test-Path -LiteralPath $KubeletLog) {
        "`nThe end of ${KubeletLog}:`n" + ((Get-Content -LiteralPath $KubeletLog -Tail 15) -join "`n")
    }
}

# ---- Steps

function Test-Parameter {
    if ($NodeName -cnotmatch '^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?\z') {
        throw 'The node name is not a DNS name of up to 63 characters. Give one in lower case with -NodeName.'
    }
    if (@($Taint) -cnotmatch '^[^=:\s]+(=[^=:\s]*)?:(NoSchedule|PreferNoSchedule|NoExecute)\z') {
        throw 'Write each -Taint as KEY=VALUE:EFFECT, such as os=windows:NoSchedule.'
    }
    if (Test-Path -LiteralPath $KubeletConf) { return }
    $cure = 'On the control plane, `kubeadm token create --print-join-command` prints it.'
    if ($ApiServer -notmatch '^[^\s/]+:\d{1,5}\z') { throw "-ApiServer must be HOST:PORT. $cure" }
    if (-not $CaCertHash -or @($CaCertHash) -notmatch '^sha256:[0-9a-f]{64}\z') {
        throw "-CaCertHash must be sha256: and 64 hexadecimal digits. $cure"
    }
    if ($Token -cnotmatch '^[a-z0-9]{6}\.[a-z0-9]{16}\z' -and ($Token -or -not $WhatIfPreference)) {
        throw "-Token must be 6 letters and digits, a dot, and 16 more. $cure"
    }
}

function Test-Host {
    $windows = Get-ItemProperty -LiteralPath 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion'
    if ($windows.InstallationType -notlike 'Server*' -or $env:PROCESSOR_ARCHITECTURE -ne 'AMD64') {
        throw 'A node needs Windows Server on x86-64, and this script needs the 64-bit PowerShell.'
    }
    if ([int] $windows.CurrentBuildNumber -ne $WindowsBuild.Build) {
        throw ("This host has build $($windows.CurrentBuildNumber), and the script is for Server $WindowsServer, " +
            "build $($WindowsBuild.Build). Write it again with another --windows.")
    }
    if ($WindowsServer -eq '2019' -and $windows.UBR -lt 1554) {
        throw 'VXLAN and kube-proxy need KB4580390 (build 17763.1554) or a later update. Run Windows Update first.'
    }
    if (-not (Test-Path -LiteralPath (Join-Path $env:SystemRoot 'System32\bindfltapi.dll'))) {
        Write-Line 'Warning: without bindfltapi.dll, HostProcess pods cannot use the in-cluster API configuration.'
    }
    if (Test-Path -LiteralPath $KubeletConf) {
        if (-not (Test-OtherKubelet)) { return }
        throw "This node has joined with another kubelet than $Kubernetes. Upgrade it as kubeadm's manual says, with a drain first."
    }
    $colon = $ApiServer.LastIndexOf(':')
    $address = @{ ComputerName = $ApiServer.Substring(0, $colon).Trim('[]'.ToCharArray()); Port = [int] $ApiServer.Substring($colon + 1) }
    # Just after a restart the network may not be up.
    Wait-Until $(if ($Resume) { 24 } else { 1 }) {
        if (-not (Test-NetConnection @address -InformationLevel Quiet -WarningAction SilentlyContinue)) {
            throw "Cannot reach the API server at $ApiServer. Check the address, DNS and the firewalls on the way."
        }
    }
}

function Receive-File([string] $Url, [string] $Path) {
    $name = Split-Path -Leaf $Path
    if ($Files) {
        $from = Join-Path $Files $name
        if (-not (Test-Path -LiteralPath $from)) { throw "$Files has no $name. Fill the folder with -SaveTo." }
        Copy-Item -LiteralPath $from -Destination $Path -Force
        return
    }
    if ($Mirror) { $Url = "$($Mirror.TrimEnd('/'))/$name" }
    # Windows PowerShell takes brackets in -OutFile for wildcards.
    $temporary = [IO.Path]::GetTempFileName()
    $request = @{ Uri = $Url; OutFile = $temporary; UseBasicParsing = $true; TimeoutSec = 600 }
    if ($Proxy) { $request.Proxy = $Proxy }
    try {
        Wait-Until 3 { Invoke-WebRequest @request }
        Copy-Item -LiteralPath $temporary -Destination $Path -Force
    } catch {
        throw "Cannot download ${Url}: $($_.Exception.Message) See -Proxy, -Mirror and -Files."
    } finally {
        Remove-IfPresent $temporary
    }
}

# The digest is the user's, or else the known one, or else that of the file whose name ends in $Suffix.
function Save-Download([string] $Folder, [string] $Url, [string] $Suffix, [string] $Known) {
    $name = $Url.Substring($Url.LastIndexOf('/') + 1)
    $path = Join-Path $Folder $name
    $expected = if ($Sha256.ContainsKey($name)) { $Sha256[$name] } else { $Known }
    if (-not $expected) {
        if (-not (Test-Path -LiteralPath "$path$Suffix")) { Receive-File "$Url$Suffix" "$path$Suffix" }
        $expected = [regex]::Match([IO.File]::ReadAllText("$path$Suffix"), '\b[0-9a-fA-F]{64}\b').Value
    }
    if ((Get-Digest $path) -eq $expected) { return }
    Receive-File $Url $path
    $actual = Get-Digest $path
    if ($actual -ne $expected) {
        Remove-IfPresent $path, "$path$Suffix"
        throw "$name has the wrong checksum: expected '$expected', got '$actual'. It was not installed; check its source."
    }
    Write-Line "Verified $name."
}

function Save-AllDownloads([string] $Folder) {
    if ($Files -and $Mirror) { throw 'Give either -Files or -Mirror.' }
    New-Folder $Folder
    [Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor [Net.SecurityProtocolType]::Tls12
    Save-Download $Folder "https://github.com/containerd/containerd/releases/download/v$Containerd/$ContainerdArchive" '.sha256sum'
    Save-Download $Folder "https://github.com/kubernetes-sigs/cri-tools/releases/download/$CrictlRelease/$CrictlArchive" '.sha256'
    foreach ($name in 'kubelet', 'kubeadm', 'kubectl') {
        Save-Download $Folder "https://dl.k8s.io/release/v$Kubernetes/bin/windows/amd64/$name.exe" '.sha256'
    }
    Save-Download $Folder "https://nssm.cc/release/$NssmArchive" '' '727d1e42275c605e0f04aba98095c38a8e1e46def453cdffce42869428aa6743'
}

function Install-OpenSsh {
    # Server 2025 comes with it.
    if (-not (Get-Status 'sshd')) { $null = Add-WindowsCapability -Online -Name 'OpenSSH.Server~~~~0.0.1.0' }
    if ((Get-Service -Name sshd).StartType -ne 'Automatic') { Set-Service -Name sshd -StartupType Automatic }
    Start-IfStopped 'sshd'
    Open-Port 'OpenSSH-Server-In-TCP' 'TCP' 22
    $key = 'HKLM:\SOFTWARE\OpenSSH'
    if ((Get-Item -LiteralPath $key).GetValue('DefaultShell') -ne $PowerShellExe) {
        $null = New-ItemProperty -LiteralPath $key -Name DefaultShell -Value $PowerShellExe -PropertyType String -Force
    }
}

function Install-ContainersFeature {
    $installState = "$((Get-WindowsFeature -Name Containers).InstallState)"
    if ($installState -eq 'Installed') { return }
    if ($Resume) { throw "After the restart the feature is $installState. Look at Logs\CBS\CBS.log in the Windows folder." }
    if ($installState -ne 'InstallPending') {
        $result = Install-WindowsFeature -Name Containers
        if (-not $result.Success) { throw "Install-WindowsFeature ended with $($result.ExitCode)." }
        if ("$($result.RestartNeeded)" -eq 'No') { return }
    }
    Register-Resumption
    if ($NoRestart) {
        Write-Line 'Restart the host. The script will then carry on by itself.'
    } else {
        Write-Line "Restarting. The script will carry on by itself; follow it in $LogFile."
        Restart-Computer -Force
    }
    exit 3010
}

# The token waits in the private folder, and not in the task, whose arguments others can read.
function Register-Resumption {
    $copy = Join-Path $State 'join.ps1'
    if ($PSCommandPath -ne $copy) { Copy-Item -LiteralPath $PSCommandPath -Destination $copy -Force }
    @{
        Token = $Token; ApiServer = $ApiServer; CaCertHash = $CaCertHash; NodeName = $NodeName; Taint = $Taint
        OpenSsh = [bool] $OpenSsh; Mirror = $Mirror; Files = $Files; Proxy = $Proxy; Sha256 = $Sha256
    } | Export-Clixml -LiteralPath $ResumeFile
    $action = New-ScheduledTaskAction -Execute $PowerShellExe -Argument "-NoProfile -ExecutionPolicy Bypass -File `"$copy`" -Resume"
    $trigger = New-ScheduledTaskTrigger -AtStartup
    $null = Register-ScheduledTask -TaskName $TaskName -Action $action -Trigger $trigger -User 'SYSTEM' -RunLevel Highest -Force
}

# So that a failure leaves no token behind, and is not repeated at each start.
function Unregister-Resumption {
    Remove-IfPresent $ResumeFile
    if (Get-ScheduledTask -TaskName $TaskName -ErrorAction SilentlyContinue) {
        Unregister-ScheduledTask -TaskName $TaskName -Confirm:$false
    }
}

# Sets the first of the keys that the text has. containerd 1 and 2 name some settings differently.
function Set-TomlValue([string] $Text, [Collections.Specialized.OrderedDictionary] $Choices) {
    foreach ($key in $Choices.Keys) {
        $found = [regex]::Match($Text, "(?m)(?<=^[ \t]*$key = )(\[[^\]]*\]|[^\r\n]*)")
        if ($found.Success) { return $Text.Remove($found.Index, $found.Length).Insert($found.Index, $Choices[$key]) }
    }
    throw "containerd's config.toml has no $(@($Choices.Keys) -join ' or '). Move the file away, and run this again."
}

function Install-Containerd {
    $program = Join-Path $ContainerdHome 'containerd.exe'
    $configFile = Join-Path $ContainerdHome 'config.toml'
    $isCurrent = (Test-Path -LiteralPath $program) -and (Invoke-Program $program '--version') -split '\s+v?' -contains "$Containerd"
    if (-not $isCurrent) {
        if (Get-Status 'containerd') { Stop-Service -Name containerd -Force }
        New-Folder $ContainerdHome
        Move-Aside $configFile
        # containerd.exe comes last, so that a run that is cut short does not pass for a whole one.
        Get-ChildItem -LiteralPath (Join-Path (Expand-Download $ContainerdArchive) 'bin') | Sort-Object { $_.Name -eq 'containerd.exe' } |
            ForEach-Object { Install-File $_.FullName (Join-Path $ContainerdHome $_.Name) }
    }
    Install-File (Join-Path (Expand-Download $CrictlArchive) 'crictl.exe') (Join-Path $ContainerdHome 'crictl.exe')
    Add-ToPath $ContainerdHome

    New-Folder (Join-Path $env:SystemDrive 'opt\cni\bin')
    New-Folder (Join-Path $env:SystemDrive 'etc\cni\net.d')
    $config = if (Test-Path -LiteralPath $configFile) { [IO.File]::ReadAllText($configFile) } else { Invoke-Program $program @('config', 'default') }
    $config = Set-TomlValue $config ([ordered] @{ bin_dirs = '["c:/opt/cni/bin"]'; bin_dir = '"c:/opt/cni/bin"' })
    $config = Set-TomlValue $config ([ordered] @{ conf_dir = '"c:/etc/cni/net.d"' })
    $config = Set-TomlValue $config ([ordered] @{ sandbox_image = "`"$SandboxImage`""; sandbox = "`"$SandboxImage`"" })
    $hasChanged = Update-File $configFile $config

    if (-not (Get-Status 'containerd')) { $null = Invoke-Program $program '--register-service' }
    $key = 'HKLM:\SYSTEM\CurrentControlSet\Services\containerd'
    [string[]] $environment = "HTTP_PROXY=$Proxy", "HTTPS_PROXY=$Proxy"
    if ($Proxy -and @((Get-Item -LiteralPath $key).GetValue('Environment')) -notcontains $environment[1]) {
        $null = New-ItemProperty -LiteralPath $key -Name Environment -Value $environment -PropertyType MultiString -Force
        $hasChanged = $true
    }
    if ($hasChanged -and (Get-Status 'containerd') -eq 'Running') { Stop-Service -Name containerd -Force }
    Start-IfStopped 'containerd'
    $null = Wait-Until 6 { Invoke-Program (Join-Path $ContainerdHome 'crictl.exe') @('--runtime-endpoint', $CriSocket, 'version') }
}

function Install-Kubernetes {
    New-PrivateFolder $KubeHome
    foreach ($name in 'kubelet.exe', 'kubeadm.exe', 'kubectl.exe') { Install-File (Join-Path $Cache $name) (Join-Path $KubeHome $name) }
    if (Test-OtherKubelet) {
        Remove-IfPresent $Cache
        throw "The kubelet that was downloaded is not version $Kubernetes. Fill the mirror or the folder again with -SaveTo."
    }
    Add-ToPath $KubeHome

    New-PrivateFolder $KubeEtc
    $pki = Join-Path $KubeEtc 'pki'
    $link = Join-Path $env:SystemDrive 'var\lib\kubelet\etc\kubernetes\pki'
    $pki, (Join-Path $KubeEtc 'manifests'), (Split-Path $KubeletLog), (Split-Path $link) | ForEach-Object { New-Folder $_ }
    # The kubelet takes the Linux path of the authority, in its configuration, for a relative one.
    if (-not (Test-Path -LiteralPath $link)) { $null = New-Item -ItemType SymbolicLink -Path $link -Value $pki }
}

# nssm runs a script, as the service must read kubeadm's flags anew at each start, and the kubelet keeps no log of its own.
function Install-KubeletService {
    $start = Join-Path $KubeHome 'start-kubelet.ps1'
    $text = @'
$ErrorActionPreference = 'Stop'
[string] $folder = Join-Path $env:SystemDrive 'var\lib\kubelet'
[string] $line = @(Get-Content -LiteralPath (Join-Path $folder 'kubeadm-flags.env')) -match '^KUBELET_KUBEADM_ARGS='
[string[]] $flags = @(($line -replace '^KUBELET_KUBEADM_ARGS=').Trim().Trim('"') -split '\s+' -ne '') + @(
    '--config=/var/lib/kubelet/config.yaml'
    '--kubeconfig=/etc/kubernetes/kubelet.conf'
    '--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf'
    "--cert-dir=$(Join-Path $folder 'pki')"
    '--hostname-override=NODE_NAME'
    '--cgroups-per-qos=false'
    '--enforce-node-allocatable='
    '--resolv-conf='
)
$ErrorActionPreference = 'Continue'
& (Join-Path $PSScriptRoot 'kubelet.exe') @flags
exit $LASTEXITCODE
'@
    Open-Port 'kubelet' 'TCP' 10250
    Open-Port 'kubernetes-vxlan' 'UDP' 4789
    # A node that has joined keeps its name, and its service, whoever made it.
    if ((Test-Path -LiteralPath $KubeletConf) -and (Get-Status 'kubelet')) { return }
    $null = Update-File $start $text.Replace('NODE_NAME', $NodeName)
    $nssm = Join-Path $KubeHome 'nssm.exe'
    Install-File (Join-Path (Expand-Download $NssmArchive) 'nssm-2.24\win64\nssm.exe') $nssm
    if (-not (Get-Status 'kubelet')) { $null = Invoke-Program $nssm @('install', 'kubelet', $PowerShellExe) }
    $settings = [ordered] @{
        AppParameters = "-NoProfile -ExecutionPolicy Bypass -File $start"; AppDirectory = $KubeHome; DependOnService = 'containerd'
        AppStdout = Join-Path (Split-Path $KubeletLog) 'kubelet.out.log'; AppStderr = $KubeletLog
        AppRotateFiles = '1'; AppRotateOnline = '1'; AppRotateBytes = '10485760'
    }
    foreach ($name in $settings.Keys) { $null = Invoke-Program $nssm @('set', 'kubelet', $name, $settings[$name]) }
}

function Join-Cluster {
    if (Test-Path -LiteralPath $KubeletConf) {
        Write-Line 'This host has joined a cluster already.'
        Start-IfStopped 'kubelet'
        return
    }
    $taints = @($Taint | ForEach-Object {
        $pair, $effect = $_ -split ':'
        @{ key = ($pair -split '=')[0]; value = $pair -replace '^[^=]*=?'; effect = $effect }
    })
    $configuration = @{
        apiVersion = if ($Kubernetes.Minor -ge 31) { 'kubeadm.k8s.io/v1beta4' } else { 'kubeadm.k8s.io/v1beta3' }
        kind = 'JoinConfiguration'
        discovery = @{ bootstrapToken = @{ apiServerEndpoint = $ApiServer; token = $Token; caCertHashes = @($CaCertHash | ForEach-Object { "$_" }) } }
        nodeRegistration = @{ name = $NodeName; criSocket = $CriSocket; taints = $taints }
    }
    # In a file, as command lines can be read and are audited.
    $file = Join-Path $State 'join.yaml'
    try {
        $null = Update-File $file (ConvertTo-Json $configuration -Depth 5)
        Write-Line (Invoke-Program (Join-Path $KubeHome 'kubeadm.exe') @('join', '--config', $file))
    } catch {
        $cause = "$($_.Exception.Message)$(Get-KubeletComplaint)"
        # kubeadm would refuse the next try for what this one has left.
        if (-not (Test-Path -LiteralPath $KubeletConf)) {
            Stop-Service -Name kubelet -Force -ErrorAction SilentlyContinue
            Remove-IfPresent (Join-Path $KubeEtc 'bootstrap-kubelet.conf'), (Join-Path $KubeEtc 'pki\ca.crt')
        }
        throw $cause
    } finally {
        Remove-IfPresent $file
    }
}

function Test-Node {
    $read = {
        if ((Get-Status 'kubelet') -ne 'Running') { throw "The kubelet's service is not running.$(Get-KubeletComplaint)" }
        $arguments = 'get', 'node', $NodeName, '--kubeconfig', $KubeletConf, '--request-timeout=10s', '-o', 'json'
        Invoke-Program (Join-Path $KubeHome 'kubectl.exe') $arguments | ConvertFrom-Json
    }
    $null = Wait-Until 12 $read
    Write-Line "The node $NodeName is registered. Waiting up to 10 minutes for $Network to make it Ready."
    Wait-Until 120 {
        $ready = (& $read).status.conditions | Where-Object { $_.type -eq 'Ready' }
        if ($ready.status -ne 'True') {
            throw ("The node has joined, but is not Ready: $($ready.message)`n" +
                'Do what `plimsoll windows manifests` says, and then run `plimsoll windows doctor --live`.')
        }
    }
    Write-Line "The node $NodeName is Ready. Test its network from a pod, over TCP."
}

# ---- Main

try {
    if ($SaveTo) {
        $Step = 'Download and verify the files'
        $folder = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($SaveTo)
        if ($PSCmdlet.ShouldProcess($folder, $Step)) { Save-AllDownloads $folder }
        exit 0
    }
    if ($Resume) {
        $saved = Import-Clixml -LiteralPath $ResumeFile
        foreach ($name in $saved.Keys) { Set-Variable -Name $name -Value $saved[$name] }
    }
    if (-not $WhatIfPreference) {
        New-PrivateFolder $State
        $IsLogging = $true
        if ($Resume) { Unregister-Resumption }
    }
    if (-not $NodeName) { $NodeName = [Net.Dns]::GetHostName().ToLowerInvariant() }

    $Step = 'Check the host'
    Write-Line "==> $Step"
    Test-Parameter
    Test-Host
    if (-not $WhatIfPreference) { Unregister-Resumption }

    # The files come first: a failure then changes nothing, and after the restart no share or proxy is needed.
    $steps = [ordered] @{ 'Download and verify the files' = { Save-AllDownloads $Cache } }
    if ($OpenSsh) { $steps['Set up OpenSSH'] = { Install-OpenSsh } }
    $steps['Add the Containers feature'] = { Install-ContainersFeature }
    $steps["Install containerd $Containerd"] = { Install-Containerd }
    $steps["Install kubelet, kubeadm and kubectl $Kubernetes"] = { Install-Kubernetes }
    $steps['Set up the kubelet service'] = { Install-KubeletService }
    $steps['Join the cluster'] = { Join-Cluster }
    $steps['Check the node'] = { Test-Node }
    foreach ($Step in $steps.Keys) {
        if ($PSCmdlet.ShouldProcess($NodeName, $Step)) {
            Write-Line "==> $Step"
            & $steps[$Step]
        }
    }
    exit 0
} catch {
    Write-Line "FAILED at '$Step': $($_.Exception.Message)"
    Write-Line 'Mend the cause and run this again. `plimsoll windows doctor --log FILE` knows many causes.'
    exit 1
}
